# frozen_string_literal: true

require 'libsynapsys'

# From Rails 7.1, Rails.logger is a list of loggers.
Synapsys.capture_log(Rails.logger.try(:broadcasts)&.first || Rails.logger)

# The jobs that operators see in Core.
module SynapsysJobs
  def self.new_worker
    worker = Synapsys::Worker.new
    worker.endless('outbox') do |run|
      Rails.application.reloader.wrap { Letter.deliver_next } until run.wait_stop(0.5)
    end
    worker.progressive('report') { Rails.application.reloader.wrap { Letter.report } }
    worker
  end
end

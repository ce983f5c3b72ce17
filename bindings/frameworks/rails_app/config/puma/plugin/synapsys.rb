# frozen_string_literal: true

Puma::Plugin.create do
  def config(puma)
    puma.on_worker_boot { start_worker }
    puma.on_restart { @worker&.shutdown }
  end

  def start(launcher)
    launcher.events.on_booted { start_worker if launcher.options[:workers].to_i.zero? }
  end

  def start_worker
    require './config/environment'
    @worker = SynapsysJobs.new_worker.start
  end
end

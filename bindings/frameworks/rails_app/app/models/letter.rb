# frozen_string_literal: true

# A row of the outbox. The tests edit EDITION to change the application's code.
class Letter < ActiveRecord::Base
  EDITION = 'edition 1'

  def self.deliver_next
    letter = order(:id).first
    return unless letter

    letter.destroy!
    logger.info "#{EDITION} delivered #{letter.text} in #{Process.pid}"
  end

  def self.report
    Rails.logger.info "#{count} letters wait"
    find(0)
  end
end

# frozen_string_literal: true

require 'rails'
require 'active_record/railtie'
require 'action_controller/railtie'

module PostOffice
  # The application in which test_rails.py runs the manual's recipes.
  class Application < Rails::Application
    config.load_defaults 6.1
    config.cache_classes = config.eager_load = Rails.env.production?
    config.secret_key_base = 'for tests only'
    config.log_level = :info
    if ENV.key?('RAILS_LOG_TO_STDOUT')
      config.logger = ActiveSupport::TaggedLogging.new(ActiveSupport::Logger.new($stdout))
    end
    $stdout.sync = true
  end
end

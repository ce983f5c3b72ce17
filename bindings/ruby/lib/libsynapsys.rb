# frozen_string_literal: true

# Lets operators start and stop blocks from the console of Synapsys Core.
module Synapsys
  class Error < StandardError; end

  # A setting, or a process's name, is wrong.
  class ConfigError < Error; end

  # From now on, what that Logger writes on a run's thread also goes to Core: the same lines, after
  # its level, `silence`, tags and formatter. `error` and `fatal` are errors there. Threads that a
  # job starts are left out. If the device is no plain file or stream, it may mask text, so Core
  # gets a notice in place of the lines. With another kind of logger, use `run.logger`.
  def self.capture_log(logger)
    raise ArgumentError, "a Logger is needed, not a #{logger.class}" unless logger.is_a?(Logger)

    logger.singleton_class.prepend(LogCapture)
    logger
  end
end

require_relative 'libsynapsys/log_capture'
require_relative 'libsynapsys/native'
require_relative 'libsynapsys/failure'
require_relative 'libsynapsys/local_stream'
require_relative 'libsynapsys/pipe'
require_relative 'libsynapsys/output'
require_relative 'libsynapsys/run'
require_relative 'libsynapsys/handle'
require_relative 'libsynapsys/event_loop'
require_relative 'libsynapsys/worker'

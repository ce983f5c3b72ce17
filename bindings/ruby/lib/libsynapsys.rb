# frozen_string_literal: true

# Lets operators start and stop blocks from the console of Synapsys Core.
module Synapsys
  class Error < StandardError; end

  # A setting, or a process's name, is wrong.
  class ConfigError < Error; end
end

require_relative 'libsynapsys/native'
require_relative 'libsynapsys/failure'
require_relative 'libsynapsys/local_stream'
require_relative 'libsynapsys/pipe'
require_relative 'libsynapsys/output'
require_relative 'libsynapsys/run'
require_relative 'libsynapsys/handle'
require_relative 'libsynapsys/event_loop'
require_relative 'libsynapsys/worker'

# frozen_string_literal: true

require 'logger'
require 'stringio'

module Synapsys
  # Copies what a logger writes on a run's thread to Core. It takes the finished line, so that the
  # logger's level, its tags and what its formatter hides all hold for Core too.
  module LogCapture
    ERRORS = %w[ERROR FATAL].freeze
    NOT_COPIED = '[Synapsys] The log is not copied to Core, since its own way of writing may ' \
                 'mask text. Mask in its formatter, or use run.logger.'

    def <<(text)
      if @logdev && Run.current
        is_plain = LogCapture.instance_method(:<<).bind(self).super_method.owner == Logger
        LogCapture.copy(text.to_s, :out, is_plain && LogCapture.plain?(@logdev))
      end
      super
    end

    # Whether the device writes a line as it is. Any other may hide a part of it.
    def self.plain?(device)
      return false unless device && device.method(:write).owner == Logger::LogDevice

      io = device.dev
      [IO, StringIO].include?(io.method(:write).owner) && io.pid.nil?
    end

    def self.copy(text, stream, is_plain)
      run = Run.current
      return run.public_send(stream).send(:write_to_core, text) if is_plain
      return if Thread.current.thread_variable_get(:synapsys_told_of_log)

      Thread.current.thread_variable_set(:synapsys_told_of_log, true)
      run.err.send(:write_to_core, "#{NOT_COPIED}\n")
    end

    private

    def format_message(severity, *)
      line = super
      if Run.current && !line.to_s.empty?
        stream = ERRORS.include?(severity) ? :err : :out
        LogCapture.copy("#{Native.utf8(line.to_s).chomp}\n", stream, LogCapture.plain?(@logdev))
      end
      line
    end
  end
  private_constant :LogCapture
end

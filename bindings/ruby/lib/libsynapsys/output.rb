# frozen_string_literal: true

require 'stringio'

module Synapsys
  # One stream of a run. What is written goes to Core, and to the program's own stream.
  class Output
    def initialize(handle, stream)
      @handle = handle
      @stream = stream
      @local = stream == Native::STREAM_STDOUT ? $stdout : $stderr
    end

    def write(*objects)
      objects.sum do |object|
        text = Native.utf8(object.to_s)
        Native.run_write(@handle, @stream, text, text.bytesize)
        @local.write(text)
      end
    end

    %i[puts print printf].each do |name|
      define_method(name) do |*arguments|
        write(StringIO.new(+'').tap { _1.public_send(name, *arguments) }.string)
        nil
      end
    end

    def <<(object) = tap { write(object) }
    def flush = tap { @local.flush }
    def tty? = false

    # A real pipe, to Core alone, so that `system(command, out: run.out)` works.
    def to_io
      @to_io ||= begin
        descriptor = Native.run_open_output(@handle, @stream)
        raise IOError, 'the run has ended, or no pipe is to be had' if descriptor.negative?

        IO.for_fd(descriptor, 'w').tap { _1.sync = true }
      end
    end

    def close = @to_io&.close

    private

    def write_to_core(text)
      text = Native.utf8(text)
      Native.run_write(@handle, @stream, text, text.bytesize)
    end
  end
end

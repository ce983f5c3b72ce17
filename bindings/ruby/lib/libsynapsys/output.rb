# frozen_string_literal: true

require 'stringio'

module Synapsys
  # One stream of a run, which acts as an IO. What is written goes, unbuffered, to Core and to the
  # program's own stream. If that stream breaks, the job goes on.
  class Output
    def initialize(handle, stream)
      @handle = handle
      @stream = stream
      local = stream == Native::STREAM_STDOUT ? $stdout : $stderr
      # After `$stdout = run.out`, one run's lines must not reach another.
      @local = local.is_a?(Output) ? local.local : LocalStream.new(local)
      @pipe = Pipe.new(handle, stream, self)
    end

    def write(*objects)
      @pipe.wait_until_read
      objects.map(&:to_s).sum do |original|
        text = Native.utf8(original)
        @handle.call(:run_write, @stream, text, text.bytesize)
        @local.write(text)
        original.bytesize
      end
    end

    %i[puts print printf].each do |name|
      define_method(name) do |*arguments|
        write(StringIO.new(+'').tap { _1.public_send(name, *arguments) }.string)
        nil
      end
    end

    def <<(object) = tap { write(object) }
    def putc(char) = char.tap { write(char.is_a?(String) ? char[0] : (char.to_int & 0xff).chr) }
    def syswrite(object) = write(object)
    def write_nonblock(object, **) = write(object)
    def flush = tap { @local.flush }
    def fsync = flush.then { 0 }
    alias fdatasync fsync

    # Bytes go out at once and as they are, so these have nothing to change.
    def sync = true
    def sync=(_is_on); end
    def binmode = self
    def binmode? = false
    def set_encoding(*, **) = self
    def external_encoding = nil
    def internal_encoding = nil
    def tty? = false
    alias isatty tty?

    # A real IO, so that `system(command, out: run.out)` works. It leads to Core alone.
    def to_io = @pipe.io
    def fileno = to_io.fileno

    # Only the pipe closes, since the run's other writers still need the stream.
    def close = @pipe.close
    alias close_write close
    def closed? = false

    protected

    attr_reader :local

    private

    def write_error(text)
      @pipe.wait_until_read
      @handle.call(:run_write_error, text)
      @local.write("#{text.chomp}\n".force_encoding(Encoding::UTF_8))
    end

    def write_to_core(text)
      @pipe.wait_until_read
      text = Native.utf8(text)
      @handle.call(:run_write, @stream, text, text.bytesize)
    end
  end
end

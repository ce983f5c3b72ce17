# frozen_string_literal: true

module Synapsys
  # The descriptor behind an Output, which child processes write to. It is opened on first use.
  class Pipe
    # Linux's request for the number of bytes in a pipe.
    FIONREAD = 0x541B
    POLL_SECONDS = 0.0005
    MAX_POLLS = 200

    def initialize(handle, stream, output)
      @handle = handle
      @stream = stream
      @output = output
    end

    def io
      @io = redirect_writes(open_io) if @io.nil? || @io.closed?
      @io
    end

    def close = @io&.close

    # Lets a child's lines go before the job's next one. A child may never pause, so it gives up.
    def wait_until_read
      return unless @io && @is_to_core

      MAX_POLLS.times { bytes_waiting.zero? ? break : sleep(POLL_SECONDS) }
    end

    private

    def open_io
      descriptor = @handle.call(:run_open_output, @stream)
      raise IOError, 'no pipe is to be had' if descriptor == Native::ERR_SYSTEM

      @is_to_core = descriptor && !descriptor.negative?
      # After the run's end, and in a fork, only the program's own stream is left.
      return IO.for_fd(@stream, 'w', autoclose: false).dup unless @is_to_core

      IO.for_fd(descriptor, 'w').tap { _1.sync = true }
    end

    # Some writers, such as JSON.dump, call `to_io` first. Their text must not take another way.
    def redirect_writes(io)
      pid = Process.pid
      output = @output
      %i[write syswrite write_nonblock].each do |name|
        io.define_singleton_method(name) do |*objects, **options|
          # From a fork, only the pipe itself leads to Core.
          next super(*objects, **options) unless Process.pid == pid

          output.public_send(name, *objects, **options)
        end
      end
      io
    end

    def bytes_waiting
      count = String.new
      @io.ioctl(FIONREAD, count)
      count.unpack1('i')
    rescue IOError, SystemCallError
      0
    end
  end
  private_constant :Pipe
end

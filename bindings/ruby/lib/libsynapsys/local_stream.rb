# frozen_string_literal: true

module Synapsys
  # The program's own stdout or stderr. A job goes on if it is closed, full or has no reader.
  class LocalStream
    def initialize(stream)
      @stream = stream
      @is_plain_io = stream.method(:write).owner == IO
    end

    def write(text)
      ignoring_failure { (@is_plain_io && !@stream.sync ? unbuffered : @stream).write(text) }
    end

    def flush = ignoring_failure { @stream.flush if @stream.respond_to?(:flush) }

    private

    # Bytes that are stuck in $stdout's buffer would make every later `system` or `fork` raise.
    def unbuffered
      @stream.flush
      @unbuffered ||= IO.for_fd(@stream.fileno, 'wb', autoclose: false).tap { _1.sync = true }
    end

    def ignoring_failure
      yield
    rescue IOError, SystemCallError, EncodingError
      nil
    end
  end
  private_constant :LocalStream
end

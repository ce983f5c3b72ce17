# frozen_string_literal: true

require 'ffi'

module Synapsys
  # The C API, without its prefix. A test checks these declarations against the header.
  module Native
    extend FFI::Library
    # A gem for one platform has the library inside. Otherwise it is the system's.
    bundled = File.join(__dir__, 'libsynapsys.so')
    installed = FFI::Platform.mac? ? 'libsynapsys.1.dylib' : 'libsynapsys.so.1'
    begin
      ffi_lib File.exist?(bundled) ? bundled : installed
    rescue LoadError => e
      raise unless File.exist?(bundled)

      # RubyGems installs a gem for Linux whatever the C library is.
      raise LoadError, <<~TEXT
        The library in this libsynapsys gem needs glibc 2.28 or later, and could not be loaded.
        Alpine has musl instead. Use an image with glibc, such as ruby:slim. Or build and install
        the library on this system, and build the gem from source, as docs/ruby.md shows.
        #{e.message}
      TEXT
    end

    OK = 0
    TIMEOUT = 1
    ERR_ARGUMENT = -1
    ERR_CONFIG = -2
    ERR_SYSTEM = -7
    ENDLESS = 1
    PROGRESSIVE = 2
    STREAM_STDOUT = 1
    STREAM_STDERR = 2
    EVENT_START = 1
    EVENT_STOP = 2
    EVENT_SHUTDOWN = 3
    EVENT_LOG = 4
    EVENT_STARTED = 5
    EVENT_FINISHED = 6
    STOP_OPERATOR = 1
    STOP_SHUTDOWN = 2
    STOP_HOST = 3
    FOREVER = -1
    CONFIGURED_TIMEOUT = -2
    STOP_REASONS = {
      STOP_OPERATOR => :operator, STOP_SHUTDOWN => :shutdown, STOP_HOST => :host
    }.freeze

    # synapsys_event
    class Event < FFI::Struct
      layout :kind, :int32, :level, :int32, :text, [:char, 1024]

      def text = self[:text].to_s.force_encoding(Encoding::UTF_8)
    end

    # These may wait, for the disk or for Core, so other threads run meanwhile.
    WAITING = %i[run_confirm run_wait_to_begin worker_free].freeze

    # Each function's result, and then its arguments.
    SIGNATURES = {
      worker_new: %i[pointer],
      worker_set: %i[int32 pointer string string pointer],
      worker_register: %i[int32 pointer string int32 pointer pointer pointer],
      worker_begin_start: %i[int32 pointer pointer],
      worker_event_fd: %i[int32 pointer],
      worker_next_event: %i[int32 pointer int32 pointer],
      worker_reserve: %i[int32 pointer string int32 pointer],
      worker_status: %i[int64 pointer pointer size_t],
      worker_request_shutdown: %i[void pointer],
      worker_begin_shutdown: %i[int32 pointer int32],
      worker_free: %i[void pointer],
      run_confirm: %i[int32 pointer],
      run_wait_to_begin: %i[int32 pointer int32],
      run_user_data: %i[pointer pointer],
      run_name: %i[string pointer],
      run_id: %i[int64 pointer],
      run_should_stop: %i[bool pointer],
      run_stop_requested: %i[bool pointer],
      run_stop_reason: %i[int32 pointer],
      run_set_stop_seen: %i[int32 pointer bool],
      run_begin_stop_hook: %i[bool pointer],
      run_end_stop_hook: %i[int32 pointer],
      run_write: %i[int32 pointer int32 buffer_in size_t],
      run_write_error: %i[int32 pointer string],
      run_open_output: %i[int32 pointer int32],
      run_complete: %i[int32 pointer],
      run_fail: %i[int32 pointer string],
      run_retain: %i[pointer pointer],
      run_release: %i[void pointer],
      run_rehearse: %i[pointer string],
      run_rehearse_stop: %i[int32 pointer int32],
      run_transcript: %i[int64 pointer pointer size_t],
      run_free: %i[void pointer]
    }.freeze
    SIGNATURES.each do |name, (result, *arguments)|
      attach_function name, "synapsys_#{name}", arguments, result, blocking: WAITING.include?(name)
    end

    # Calls a function whose last argument is a synapsys_error.
    def self.check(function, *arguments)
      error = FFI::MemoryPointer.new(512)
      result = public_send(function, *arguments, error)
      check_result(result, error.read_string.force_encoding(Encoding::UTF_8))
    end

    def self.check_result(result, message)
      raise ConfigError, message if [ERR_ARGUMENT, ERR_CONFIG].include?(result)
      raise Error, message unless result == OK
    end

    # Calls a function that fills a buffer as snprintf does.
    def self.read_text(function, handle, size = 4096)
      buffer = FFI::MemoryPointer.new(size)
      length = public_send(function, handle, buffer, size)
      raise Error, 'the worker belongs to the process that forked this one' if length.negative?
      return read_text(function, handle, length * 2) if length >= size

      buffer.read_string.force_encoding(Encoding::UTF_8)
    end

    def self.utf8(text)
      return text if [Encoding::UTF_8, Encoding::BINARY, Encoding::ASCII].include?(text.encoding)

      text.encode(Encoding::UTF_8, invalid: :replace, undef: :replace)
    end
  end
  private_constant :Native
end

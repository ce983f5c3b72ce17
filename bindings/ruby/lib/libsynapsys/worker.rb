# frozen_string_literal: true

require 'io/wait'
require 'json'

module Synapsys
  # A program's jobs, and its heartbeat. It starts once.
  class Worker
    def initialize(**settings)
      @handle = FFI::AutoPointer.new(Native.worker_new, Native.method(:worker_free))
      @jobs = []
      @jobs_lock = Mutex.new
      @runs = {}
      @outcomes = Queue.new
      { framework: 'ruby', **settings }.each do |key, value|
        Native.check(:worker_set, @handle, key.to_s.tr('_', '-'), Native.utf8(value.to_s))
      end
    end

    def endless(name, &job) = register(name, Native::ENDLESS, job)
    def progressive(name, &job) = register(name, Native::PROGRESSIVE, job)

    # Returns once the worker beats. It is shut down at exit.
    def start
      Native.check(:worker_begin_start, @handle)
      @pid = Process.pid
      @events ||= Thread.new { read_events }
      at_exit { shutdown }
      @outcomes.pop&.then { Native.check_result(*_1) }
      @started_in = @pid
      self
    end

    # Starts, and works until SIGINT, SIGTERM or `request_shutdown`. Returns as `shutdown` does.
    def run_forever
      handlers = %w[INT TERM].to_h { [_1, trap_in_this_process(_1)] }
      start unless @started_in == Process.pid
      @events.value
    rescue Error
      raise unless @is_quitting

      shutdown
    ensure
      handlers&.each { |signal, handler| trap(signal, handler) }
    end

    # Safe in a trap and in a job.
    def request_shutdown
      @is_quitting = true
      Native.worker_request_shutdown(@handle)
    end

    # Stops the jobs and tells Core. Returns whether all of them ended in time.
    def shutdown(seconds = nil)
      return true unless @pid == Process.pid

      limit = seconds ? (seconds * 1000).clamp(0, (2**31) - 1).ceil : Native::CONFIGURED_TIMEOUT
      Native.worker_begin_shutdown(@handle, limit)
      @events.value
    end

    def status
      size = 4096
      loop do
        buffer = FFI::MemoryPointer.new(size)
        length = Native.worker_status(@handle, buffer, size)
        raise Error, 'the worker belongs to the process that forked this one' if length.negative?
        return JSON.parse(buffer.read_string) if length < size

        size = length * 2
      end
    end

    private

    def register(name, type, job)
      raise ArgumentError, 'a job needs a block' unless job

      # The job is stored before the library knows it, because a start can follow at once.
      index = @jobs_lock.synchronize { @jobs.push(job).size - 1 }
      number = FFI::Pointer.new(index)
      Native.check(:worker_register, @handle, Native.utf8(name.to_s), type, nil, number)
      self
    rescue StandardError
      @jobs[index] = nil if index
      raise
    end

    # A fork inherits traps, and must still die of SIGTERM.
    def trap_in_this_process(signal)
      pid = Process.pid
      previous = trap(signal) do
        next request_shutdown if Process.pid == pid

        trap(signal, previous)
        Process.kill(signal, Process.pid)
      end
    end

    def read_events
      ready = IO.for_fd(Native.worker_event_fd(@handle), autoclose: false)
      event = Native::Event.new
      loop do
        result = Native.worker_next_event(@handle, 0, event)
        next ready.wait_readable if result == Native::TIMEOUT
        return true unless result == Native::OK
        return event[:level] == Native::OK if event[:kind] == Native::EVENT_FINISHED

        dispatch(event)
      end
    ensure
      @outcomes.close
    end

    def dispatch(event)
      case event[:kind]
      when Native::EVENT_START then launch_all
      when Native::EVENT_STOP then @runs[event.text]&.send(:deliver_stop)
      when Native::EVENT_LOG then warn(event.text)
      when Native::EVENT_STARTED then @outcomes << [event[:level], event.text]
      when Native::EVENT_SHUTDOWN
        Native.worker_begin_shutdown(@handle, Native::CONFIGURED_TIMEOUT)
      end
    end

    # The beat that acknowledges starts waits for those that are reserved, but not for long after
    # the first is confirmed. So that all share it, none is confirmed until each has its thread.
    def launch_all
      gate = Queue.new
      reserve_all.each { launch(_1, gate) }
    ensure
      gate.close
    end

    def reserve_all
      slot = FFI::MemoryPointer.new(:pointer)
      pointers = []
      pointers << slot.read_pointer while Native.worker_reserve(@handle, nil, 0, slot) == Native::OK
      pointers
    end

    def launch(pointer, gate)
      name = Native.run_name(pointer).force_encoding(Encoding::UTF_8)
      @runs[name] = Run.new(name, pointer)
      @runs[name].send(:launch, @jobs.fetch(Native.run_user_data(pointer).address), gate)
    end
  end
end

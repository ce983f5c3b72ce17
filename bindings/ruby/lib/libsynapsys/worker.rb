# frozen_string_literal: true

require 'json'

module Synapsys
  # A program's jobs, and its heartbeat. It starts once, and stays with the process that started
  # it, so a forking server makes it after the fork. A job may fork.
  class Worker
    # Takes any setting, as in `worker_name: 'a'`. A bad one raises ConfigError, by `start`
    # at the latest.
    def initialize(**settings)
      @settings = { framework: 'ruby', **settings }.to_h do |key, value|
        [key.to_s.tr('_', '-'), Native.utf8(value.to_s)]
      end
      @handle = new_handle
      @jobs = []
      @jobs_lock = Mutex.new
    end

    # Each run has a thread. An exception makes it `failed`, with the backtrace as its last output.
    # So does `abort`, with its text, or `exit` with a status other than 0.
    def endless(name, &job) = register(name, Native::ENDLESS, job)

    # As `endless`, for a job that finishes. It is `failed` if it ends after `stop?`, `wait_stop`,
    # `stop_reason` or an `on_stop` block has told it of a shutdown.
    def progressive(name, &job) = register(name, Native::PROGRESSIVE, job)

    # Returns once the worker beats or stands by. It traps no signal, and shuts down at exit.
    def start
      begin_start
      @events.wait_for_start&.then { |result, message| check_start(result, message) }
      @started_in = @pid
      self
    end

    # Starts, and works until SIGINT, SIGTERM or `request_shutdown`. Returns as `shutdown` does.
    def run_forever
      handlers = %w[INT TERM].to_h { [_1, trap_in_this_process(_1)] }
      start unless @started_in == Process.pid
      @events.wait_for_end
    rescue Error
      raise unless @is_quitting

      shutdown
    ensure
      handlers&.each { |signal, handler| trap(signal, handler) }
    end

    # Safe in a trap and in a job.
    def request_shutdown
      @is_quitting = true
      @handle.call(:worker_request_shutdown)
    end

    # Stops the jobs and tells Core. Returns whether all of them ended in time. In a job, use
    # `request_shutdown`.
    def shutdown(seconds = nil)
      return true unless @pid == Process.pid

      limit = seconds ? (seconds * 1000).clamp(0, (2**31) - 1).ceil : Native::CONFIGURED_TIMEOUT
      @is_quitting = true
      @events.shutdown(limit)
    end

    # The library's status, as a hash. Each process has its `runs`, `failures` and `lastDurationMs`.
    def status = JSON.parse(@handle.read_text(:worker_status))

    private

    Job = Struct.new(:name, :type, :block)
    private_constant :Job

    def new_handle
      Handle.new(Native.worker_new, :worker_free).tap do |handle|
        @settings.each { |key, value| handle.check(:worker_set, key, value) }
      end
    end

    def register(name, type, block)
      raise ArgumentError, 'a job needs a block' unless block

      job = Job.new(Native.utf8(name.to_s), type, block)
      # A start can follow at once, and its search for the job waits for this lock.
      @jobs_lock.synchronize do
        register_with(@handle, job, @jobs.size)
        @jobs.push(job)
      end
      self
    end

    def register_with(handle, job, number)
      handle.check(:worker_register, job.name, job.type, nil, FFI::Pointer.new(number))
    end

    def begin_start
      @handle.check(:worker_begin_start)
      @events = EventLoop.new(@handle) { |number| @jobs_lock.synchronize { @jobs[number].block } }
      @pid = Process.pid
    rescue ConfigError
      replace_handle.close
      raise
    end

    def check_start(result, message)
      return if result == Native::OK

      replace_handle
      @events.shutdown(Native::CONFIGURED_TIMEOUT)
      Native.check_result(result, message)
    end

    # A native worker that failed to start keeps its descriptors, and a new one has none.
    # Returns the old one.
    def replace_handle
      old = @handle
      fresh = new_handle
      @jobs_lock.synchronize do
        @jobs.each_with_index { |job, number| register_with(fresh, job, number) }
        @handle = fresh
      end
      request_shutdown if @is_quitting
      old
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
  end
end

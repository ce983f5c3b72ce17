# frozen_string_literal: true

require 'logger'

module Synapsys
  # One execution of a job. It is safe to use from any thread, and after its end.
  class Run
    attr_reader :name, :out, :err

    # The run whose job or stop hook the calling thread is in, from any of its fibers, or nil.
    def self.current = Thread.current.thread_variable_get(:synapsys_run)

    def initialize(name, pointer)
      @name = name
      @handle = FFI::AutoPointer.new(pointer, Native.method(:run_free))
      @out = Output.new(@handle, Native::STREAM_STDOUT)
      @err = Output.new(@handle, Native::STREAM_STDERR)
      @lock = Mutex.new
      @stopped = ConditionVariable.new
      @hooks = []
      # The library cannot tell the job's questions about a stop from this class's own.
      @has_seen_stop = false
    end

    def id = Native.run_id(@handle)
    def logger = @logger ||= Logger.new(out, progname: name)

    def stop?
      Native.run_should_stop(@handle).tap { @has_seen_stop = true if _1 }
    end

    # Who asked for the stop: :operator, :shutdown or :host. It is nil until someone has.
    def stop_reason
      Native::STOP_REASONS[Native.run_stop_reason(@handle)].tap { @has_seen_stop = true if _1 }
    end

    # Sleeps until a stop, or for that many seconds. Returns whether there is a stop.
    def wait_stop(seconds = nil)
      deadline = now + (seconds || Float::INFINITY)
      @lock.synchronize do
        until stop?
          left = deadline - now
          return false if left <= 0

          @stopped.wait(@lock, left.finite? ? left : nil)
        end
      end
      true
    end

    # Calls the block on another thread at a stop, or here and now if that has come.
    def on_stop(&hook)
      is_late = @lock.synchronize { stop_requested? || !@hooks.push(hook) }
      hook.call if is_late && stop?
    end

    private

    def now = Process.clock_gettime(Process::CLOCK_MONOTONIC)
    def stop_requested? = Native.run_stop_requested(@handle)
    def become_current = Thread.current.thread_variable_set(:synapsys_run, self)

    def launch(job, gate)
      thread = Thread.new do
        become_current
        gate.pop
        perform(job) if Native.run_confirm(@handle) == Native::OK
      end
      thread.name = name
    rescue ThreadError => e
      Native.run_fail(@handle, e.message)
    end

    def perform(job)
      reason = 'its thread was killed'
      Native.run_wait_to_begin(@handle, Native::FOREVER)
      job.arity.zero? ? job.call : job.call(self)
      reason = nil
    rescue SystemExit => e
      reason = e.success? ? nil : "exited with #{e.status}"
    rescue Exception => e # rubocop:disable Lint/RescueException -- any of them ends the run
      reason = Native.utf8(e.full_message(highlight: false)).b.delete("\0")
    ensure
      report(reason)
    end

    def report(reason)
      [out, err].each(&:close)
    ensure
      Native.run_set_stop_seen(@handle, @has_seen_stop)
      reason ? Native.run_fail(@handle, reason) : Native.run_complete(@handle)
      @lock.synchronize { @stopped.broadcast }
    end

    def deliver_stop
      hooks = @lock.synchronize do
        @stopped.broadcast
        stop_requested? ? @hooks.slice!(0..) : []
      end
      return unless hooks.any? && Native.run_begin_stop_hook(@handle)

      @has_seen_stop = true
      Thread.new do
        become_current
        call_hooks(hooks)
      end
    rescue ThreadError
      call_hooks(hooks)
    end

    def call_hooks(hooks)
      hooks.each do |hook|
        hook.call
      rescue StandardError => e
        err.write(e.full_message(highlight: false))
      end
    ensure
      Native.run_end_stop_hook(@handle)
    end
  end
end

# frozen_string_literal: true

require 'logger'

module Synapsys
  # One execution of a job. It is safe to use from any thread, and after its end.
  class Run
    # What can still be asked after the end.
    LASTING = %i[run_id run_should_stop run_stop_requested run_stop_reason].freeze
    private_constant :LASTING

    attr_reader :name, :out, :err

    # The run whose job or stop hook the calling thread is in, from any of its fibers, or nil.
    def self.current = Thread.current.thread_variable_get(:synapsys_run)

    def initialize(name, pointer)
      @name = name
      @handle = Handle.new(pointer, :run_free)
      @out = Output.new(@handle, Native::STREAM_STDOUT)
      @err = Output.new(@handle, Native::STREAM_STDERR)
      @lock = Mutex.new
      @stopped = ConditionVariable.new
      @hooks = []
      @pid = Process.pid
      # The job and its hooks, of which the last to end closes the pipes and the handle.
      @users = 1
      # The library cannot tell the job's questions about a stop from this class's own.
      @has_seen_stop = false
    end

    def id = @handle.call(:run_id)
    def logger = @logger ||= Logger.new(out, progname: name)

    def stop?
      @handle.call(:run_should_stop).tap { @has_seen_stop = true if _1 }
    end

    # Who asked for the stop: :operator, :shutdown, or :host if another worker took this one's
    # place. It is nil until someone has.
    def stop_reason
      Native::STOP_REASONS[@handle.call(:run_stop_reason)].tap { @has_seen_stop = true if _1 }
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

    # Calls the block on another thread at a stop, or here and now if that has come. If it raises or
    # exits, that is written to `err`, and the other hooks still run.
    def on_stop(&hook)
      is_late = @lock.synchronize { stop_requested? || !@hooks.push(hook) }
      call_hook(hook) if is_late && stop?
    end

    private

    attr_reader :error

    def now = Process.clock_gettime(Process::CLOCK_MONOTONIC)
    def stop_requested? = @handle.call(:run_stop_requested)
    def forked? = Process.pid != @pid

    def as_current
      previous = Run.current
      Thread.current.thread_variable_set(:synapsys_run, self)
      yield
    ensure
      Thread.current.thread_variable_set(:synapsys_run, previous)
    end

    # The block is called on the run's thread, and says whether the job is to be performed.
    def launch(job, &confirm)
      Thread.new { confirm.call ? as_current { perform(job) } : release }.name = name
    rescue ThreadError => e
      @handle.call(:run_fail, e.message)
      release
    end

    def perform(job)
      reason = 'its thread was killed'
      @handle.call(:run_wait_to_begin, Native::FOREVER)
      raised = exception_from { job.arity.zero? ? job.call : job.call(self) }
      @error = raised unless raised.is_a?(SystemExit) && raised.success?
      reason = @error && Failure.describe(@error)
    ensure
      report(reason) unless forked?
    end

    def exception_from
      yield
      nil
    rescue Exception => e # rubocop:disable Lint/RescueException -- none may end the program
      return e unless forked?

      # The child of a fork with no block comes here too, and must end as any program would.
      Thread.current.report_on_exception = false
      raise
    end

    def report(reason)
      # A job that polls can end before the stop's event comes, and then no hook could begin.
      deliver_stop
    ensure
      @handle.call(:run_set_stop_seen, @has_seen_stop)
      reason ? @handle.call(:run_fail, reason) : @handle.call(:run_complete)
      @lock.synchronize { @stopped.broadcast }
      release
    end

    def release
      return unless @lock.synchronize { (@users -= 1).zero? }

      @handle.close(LASTING.to_h { [_1, @handle.call(_1)] })
      [out, err].each(&:close)
    end

    def deliver_stop
      hooks = @lock.synchronize do
        @stopped.broadcast
        take_due_hooks
      end
      Thread.new { call_hooks(hooks) } if hooks
    rescue ThreadError
      call_hooks(hooks) if hooks
    end

    # This is under the lock, so that the job's end cannot be reported between its steps.
    def take_due_hooks
      return unless @hooks.any? && @handle.call(:run_begin_stop_hook)

      @has_seen_stop = true
      @users += 1
      @hooks.slice!(0..)
    end

    def call_hooks(hooks)
      call_hook(hooks.shift) while more_to_call?(hooks) && !forked?
    ensure
      # Hooks are left if one of them has ended the thread.
      (more_to_call?(hooks) ? call_hooks(hooks) : end_hooks) unless forked?
    end

    # At exit Ruby kills each thread once, so a hook that began after that could block for ever.
    def more_to_call?(hooks) = hooks.any? && Thread.main.alive?

    def end_hooks
      @handle.call(:run_end_stop_hook)
      release
    end

    def call_hook(hook)
      raised = as_current { exception_from(&hook) }
      err.send(:write_error, Failure.describe(raised)) if raised
    end
  end
end

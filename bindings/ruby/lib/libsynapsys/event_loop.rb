# frozen_string_literal: true

require 'io/wait'

module Synapsys
  # The thread that acts on a native worker's events, from its start to the end of its shutdown.
  class EventLoop
    # The block gives the job that was registered with a number.
    def initialize(handle, &find_job)
      @handle = handle
      @find_job = find_job
      @runs = {}
      @outcomes = Queue.new
      @exit_list = [self]
      @thread = Thread.new { work }
      EventLoop.shut_down_at_exit(@exit_list, Process.pid)
    end

    # Ruby keeps the block for good, so it holds only a list that the loop leaves at its end.
    def self.shut_down_at_exit(list, pid)
      at_exit { list.first&.shutdown(Native::CONFIGURED_TIMEOUT) if Process.pid == pid }
    end

    # The start's result and message, or nil if a shutdown came first.
    def wait_for_start = @outcomes.pop

    # Returns whether every job ended in time.
    def wait_for_end = @thread.value

    def shutdown(milliseconds)
      @handle.call(:worker_begin_shutdown, milliseconds)
      wait_for_end
    end

    private

    def work
      # While a job is overdue the status can still change, so the collector frees that worker.
      have_all_ended = read_events
      @handle.close(worker_status: @handle.read_text(:worker_status)) if have_all_ended
      have_all_ended
    ensure
      [@runs, @exit_list].each(&:clear)
      @outcomes.close
    end

    def read_events
      ready = IO.for_fd(@handle.call(:worker_event_fd), autoclose: false)
      event = Native::Event.new
      loop do
        result = @handle.call(:worker_next_event, 0, event)
        next ready.wait_readable if result == Native::TIMEOUT
        return true unless result == Native::OK
        return event[:level] == Native::OK if event[:kind] == Native::EVENT_FINISHED

        dispatch(event)
      end
    end

    def dispatch(event)
      case event[:kind]
      when Native::EVENT_START then launch_all
      when Native::EVENT_STOP then @runs[event.text]&.send(:deliver_stop)
      when Native::EVENT_LOG then log(event.text)
      when Native::EVENT_STARTED then @outcomes << [event[:level], event.text]
      when Native::EVENT_SHUTDOWN
        @handle.call(:worker_begin_shutdown, Native::CONFIGURED_TIMEOUT)
      end
    end

    def log(message)
      warn(message)
    rescue IOError, SystemCallError
      # Commands must still be obeyed when stderr has gone.
      nil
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
      pointers << slot.read_pointer while @handle.call(:worker_reserve, nil, 0, slot) == Native::OK
      pointers
    end

    def launch(pointer, gate)
      name = Native.run_name(pointer).force_encoding(Encoding::UTF_8)
      @runs[name] = Run.new(name, pointer)
      @runs[name].send(:launch, @find_job.call(Native.run_user_data(pointer).address)) do
        gate.pop
        Native.run_confirm(pointer) == Native::OK
      end
    end
  end
  private_constant :EventLoop
end

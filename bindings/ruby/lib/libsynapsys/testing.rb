# frozen_string_literal: true

require_relative '../libsynapsys'

module Synapsys
  # Runs one of your jobs in a unit test, with no worker, Core or settings. It counts as endless,
  # so a shutdown leaves it :idle, where a progressive one would be :failed.
  module Testing
    # A job did not do in time what a test waited for.
    class TimeoutError < Error; end

    # What Core would know of a run that has ended, and the exception that made it fail.
    Outcome = Struct.new(:state, :error, :output, :stdout, :stderr, keyword_init: true)

    # Begins a run of the block, as a worker would.
    def self.start_job(name = 'job', &job) = RunningJob.new(name, job)

    # Runs a job that finishes by itself. If it takes too long, it is asked to stop.
    def self.run_job(name = 'job', timeout: 10, &job)
      running = start_job(name, &job)
      running.wait(timeout:)
    ensure
      running&.request_stop
    end

    # Comes from `start_job`.
    class RunningJob
      POLL_SECONDS = 0.005
      private_constant :POLL_SECONDS

      def initialize(name, job)
        raise ArgumentError, "a job's name is a String, not #{name.inspect}" if name.is_a?(Hash)

        raise ArgumentError, 'a job needs a block' unless job

        pointer = Native.run_rehearse(Native.utf8(name.to_s))
        raise ConfigError, "#{name.inspect} is no name for a process" if pointer.null?

        # The run frees its pointer at its end, and the transcript is read after that.
        @pointer = FFI::AutoPointer.new(Native.run_retain(pointer), Native.method(:run_release))
        @run = Run.new(Native.run_name(pointer).force_encoding(Encoding::UTF_8), pointer)
        @run.send(:launch, job) { true }
      end

      # :running, :stopping, :idle or :failed.
      def state = transcript['state'].to_sym

      # Its lines so far.
      def output = transcript['lines'].map(&:last)

      # Waits until a line contains the text, or matches the pattern.
      def wait_for_output(text, timeout: 10)
        pattern = Regexp.union(text)
        seen = poll(timeout) { _1['outcome'] || _1['lines'].map(&:last).any?(pattern) }
        return self if seen && seen['lines'].map(&:last).any?(pattern)

        raise TimeoutError, "no line has #{text.inspect}; the job is #{state}, with #{output}"
      end

      def request_stop(reason: :operator)
        code = Native::STOP_REASONS.key(reason) or
          raise ArgumentError, "the reason must be one of #{Native::STOP_REASONS.values}"
        @run.send(:deliver_stop) if Native.run_rehearse_stop(@pointer, code) == Native::OK
        self
      end

      # Asks it to stop, for :operator, :shutdown or :host, and returns its Outcome.
      def stop(reason: :operator, timeout: 10) = request_stop(reason:).wait(timeout:)

      # Waits for the end of the job and of its stop hooks.
      def wait(timeout: 10)
        ended = poll(timeout) { _1['outcome'] } or
          raise TimeoutError, "the job is still #{state} after #{timeout} s"
        stdout, stderr = ended['lines'].partition { _1.first == 'stdout' }.map { _1.map(&:last) }
        Outcome.new(state:, error: @run.send(:error), output:, stdout:, stderr:)
      end

      private

      def now = Process.clock_gettime(Process::CLOCK_MONOTONIC)
      def transcript = JSON.parse(Native.read_text(:run_transcript, @pointer))

      # It sleeps in Ruby, where the test can be interrupted.
      def poll(timeout)
        deadline = now + (timeout || Float::INFINITY)
        loop do
          seen = transcript
          return seen if yield seen
          return if now > deadline

          sleep POLL_SECONDS
        end
      end
    end
  end
end

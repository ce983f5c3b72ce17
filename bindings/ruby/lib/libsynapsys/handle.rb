# frozen_string_literal: true

module Synapsys
  # Owns a native worker or run, and frees it once it is closed and no call on it is in progress.
  # Each holds the worker's descriptors, so neither can wait for the garbage collector.
  # A trap may take no lock, so this relies on Array's push and pop being atomic.
  class Handle
    def initialize(pointer, free)
      @pointer = FFI::AutoPointer.new(pointer, Native.method(free))
      @unfreed = [@pointer]
      @calls = []
      @last_results = {}
    end

    def call(function, *arguments)
      use(function) { Native.public_send(function, _1, *arguments) }
    end

    def read_text(function) = use(function) { Native.read_text(function, _1) }

    def check(function, *arguments)
      use(function) { Native.check(function, _1, *arguments) || true } or
        raise Error, 'the worker has been shut down'
    end

    # From now on a function gives the result that is named here, or nil.
    def close(last_results = {})
      @last_results = last_results
      @pointer = nil
      free_if_unused
    end

    private

    def use(function)
      @calls.push(true)
      pointer = @pointer
      pointer ? yield(pointer) : @last_results[function]
    ensure
      @calls.pop
      free_if_unused
    end

    def free_if_unused
      @unfreed.pop&.free if @pointer.nil? && @calls.empty?
    end
  end
  private_constant :Handle
end

# frozen_string_literal: true

require 'logger'

module Synapsys
  # Copies what a logger writes on a run's thread to Core. It takes the finished line, so that the
  # logger's level, its tags and what its formatter hides all hold for Core too.
  module LogCapture
    ERRORS = %w[ERROR FATAL].freeze

    def <<(text)
      Run.current&.out&.send(:write_to_core, text.to_s) if @logdev
      super
    end

    private

    def format_message(severity, *)
      line = super
      run = Run.current
      if run && !line.to_s.empty?
        output = ERRORS.include?(severity) ? run.err : run.out
        output.send(:write_to_core, "#{Native.utf8(line.to_s).chomp}\n")
      end
      line
    end
  end
  private_constant :LogCapture
end

# frozen_string_literal: true

module Synapsys
  # What Core is told of an exception.
  module Failure
    # The result is bytes with no NUL, as the library takes them.
    def self.describe(error)
      text = error.is_a?(SystemExit) ? describe_exit(error) : error.full_message(highlight: false)
      Native.utf8(text).b.delete("\0")
    end

    # `abort` puts its text in the message.
    def self.describe_exit(error)
      status = "exited with #{error.status}"
      return status if ['exit', error.class.name].include?(error.message)

      "#{Native.utf8(error.message).b.chomp}\n#{status}"
    end
    private_class_method :describe_exit
  end
  private_constant :Failure
end

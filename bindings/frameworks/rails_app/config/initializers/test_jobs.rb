# frozen_string_literal: true

# Jobs that the tests need, beside those of the manual.
module TestJobs
  def new_worker
    worker = super
    7.times { |number| worker.endless("counter #{number}") { |run| count_letters(run) } }
    worker.progressive('log') { log_in_every_way(Rails.logger) }
    puts "made a worker in #{Process.pid}"
    worker
  end

  def count_letters(run)
    until run.wait_stop(0.2)
      Rails.application.reloader.wrap { Rails.logger.info "counted #{Letter.count}" }
    end
  end

  def log_in_every_way(logger)
    calls = 0
    logger.info { "call #{calls += 1} of a block" }
    logger.debug 'below the level'
    logger.silence { logger.info 'silenced' }
    logger.tagged('a') { logger.warn 'in a tagged block' }
    logger.tagged('b').info 'from a tagged logger'
    logger << "as it is\n"
    Thread.new { logger.info 'from another thread' }.join
    logger.error 'an error'
  end
end

SynapsysJobs.singleton_class.prepend(TestJobs)

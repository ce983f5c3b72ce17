# frozen_string_literal: true

require 'libsynapsys'

worker = Synapsys::Worker.new
worker.endless('ticker') do |run|
  run.out.puts 'tick' until run.wait_stop(0.5)
end
worker.progressive('report') do |run|
  (1..3).each { |page| run.out.puts "page #{page} of 3" unless run.stop? }
end
worker.run_forever

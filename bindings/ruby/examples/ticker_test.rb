# frozen_string_literal: true

require 'libsynapsys/testing'
require 'minitest/autorun'

# The program has `worker.endless('ticker', &TICKER)`.
TICKER = proc { |run| run.out.puts 'tick' until run.wait_stop(0.01) }

describe 'the ticker' do
  it 'ticks until it is stopped' do
    job = Synapsys::Testing.start_job(&TICKER)
    job.wait_for_output('tick')
    assert_equal :idle, job.stop.state
  end
end

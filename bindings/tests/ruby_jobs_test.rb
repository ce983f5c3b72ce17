# frozen_string_literal: true

# What a Ruby job can do, tried through libsynapsys/testing. test_ruby.py runs this.
require 'csv'
require 'libsynapsys/testing'
require 'minitest/autorun'
require 'yaml'

Testing = Synapsys::Testing

def stopped(**options, &)
  Testing.start_job(&).wait_for_output('ready').stop(**options)
end

describe 'a job in a unit test' do
  it 'has its state, error and lines' do
    outcome = Testing.run_job do |run|
      run.out.puts 'one'
      run.err.puts 'two'
      raise KeyError, 'three'
    end
    assert_equal [:failed, KeyError, ['one']], [outcome.state, outcome.error.class, outcome.stdout]
    assert_match(/\Aone\ntwo\n.*three/, outcome.output.join("\n"))
  end

  it 'is told why it was stopped' do
    outcome = stopped(reason: :host) do |run|
      run.out.puts 'ready'
      run.out.puts run.stop_reason if run.wait_stop
    end
    assert_includes outcome.output, 'host'
  end

  it 'is not waited for without end' do
    assert_raises(Testing::TimeoutError) { Testing.run_job(timeout: 0.01, &:wait_stop) }
    assert_raises(Testing::TimeoutError) { Testing.start_job { nil }.wait_for_output('never') }
  end
end

describe 'a run' do
  it 'is current in its fibers and hooks, and nowhere else' do
    seen = []
    stopped do |run|
      run.on_stop { seen << (Synapsys::Run.current == run) }
      seen << (Fiber.new { Synapsys::Run.current }.resume == run)
      seen << Thread.new { Synapsys::Run.current }.value
      run.out.puts 'ready'
      run.wait_stop
    end
    assert_equal [true, nil, true], seen
  end
end

describe 'stop hooks' do
  it 'run for a job that ends before the stop is delivered' do
    job = Testing.start_job do |run|
      run.on_stop { run.out.puts 'hook' }
      run.out.puts 'ready'
      Thread.pass until run.stop?
    end
    job.wait_for_output('ready')
    # The library alone is told, as when the STOP event has not been read yet.
    Synapsys.const_get(:Native).run_rehearse_stop(job.instance_variable_get(:@pointer), 1)
    assert_equal %w[ready hook], job.wait.output
  end

  it 'all run, however one ends' do
    hooks = [-> { require 'absent' }, -> { exit }, -> { abort 'locked' }, -> { Thread.exit }]
    outcome = stopped do |run|
      queue = Queue.new
      [*hooks, -> { queue << 1 }].each { run.on_stop(&_1) }
      run.out.puts 'ready'
      queue.pop
      run.on_stop { raise NotImplementedError }
    end
    assert_equal :idle, outcome.state
    assert_match(/LoadError.*exited with 0.*locked.*NotImplementedError/, outcome.stderr.join)
  end
end

describe 'run.out' do
  it 'acts as an IO, and keeps the order of its lines' do
    outcome = Testing.run_job do |run|
      out = run.out.binmode.set_encoding('UTF-8')
      out.sync = true
      JSON.dump([1], out << 'json ')
      out.putc 10
      out.to_io.puts 'io'
      CSV.new(out) << %w[a b]
      YAML.dump('yaml', out)
      IO.copy_stream(StringIO.new("copy\n"), out)
      out.syswrite("sys\n")
      out.write_nonblock("nonblock\n", exception: false)
    end
    assert_equal ['json [1]', 'io', 'a,b', '--- yaml', 'copy', 'sys', 'nonblock'], outcome.output
  end

  it "keeps a child's lines in their place" do
    outcome = Testing.run_job do |run|
      system('seq 1 5000', out: run.out)
      run.out.puts 5001
    end
    assert_equal (1..5001).map(&:to_s), outcome.output
  end
end

describe 'a run that has ended' do
  it 'still prints after the end' do
    kept = nil
    printed, = capture_io do
      Testing.run_job { kept = _1.out }
      JSON.dump([1], kept)
    end
    assert_equal '[1]', printed
  end
end

describe 'the child of a fork with no block' do
  {
    -> { exit 3 } => [3, nil], -> { abort 'no' } => [1, nil], -> { raise 'no' } => [1, nil],
    -> {} => [0, nil], -> { Process.kill('TERM', Process.pid) && sleep } => [nil, 15]
  }.each do |ending, expected|
    it "ends with #{expected}" do
      status = nil
      Testing.run_job { (child = fork) ? status = Process.wait2(child).last : ending.call }
      assert_equal expected, [status.exitstatus, status.termsig]
    end
  end
end

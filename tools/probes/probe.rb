# frozen_string_literal: true

# The probe in Ruby. README.md describes it.
require 'libsynapsys'

$stdout.sync = true
EVENTS = File.new(ENV.fetch('PROBE_EVENTS', File::NULL), 'a')

def note(kind, name)
  EVENTS.syswrite("#{kind} #{name} #{Process.clock_gettime(Process::CLOCK_MONOTONIC)}\n")
end

worker = Synapsys::Worker.new
['loop', *Array.new(ENV['PROBE_IDLE'].to_i) { "idle-#{_1}" }].each do |name|
  worker.endless(name) do |run|
    note('start', 'loop')
    run.wait_stop
    note('end', 'loop')
  end
end
worker.endless('slow') do |run|
  note('start', 'slow')
  run.on_stop { note('stop', 'slow') }
  run.wait_stop
  sleep 3.5
  note('end', 'slow')
end
worker.endless('deaf') { sleep 60 }
worker.progressive('job') do |run|
  run.out.puts 'hello from job'
  note('start', 'job')
end
worker.progressive('long') { |run| run.wait_stop(60) }
worker.progressive('crash') do
  note('start', 'crash')
  raise 'boom'
end
worker.progressive('chatty') do |run|
  note('start', 'chatty')
  ENV['PROBE_LINES'].to_i.times { run.out.write("#{_1.to_s.rjust(9, '0')} #{'x' * 90}\n") }
  note('end', 'chatty')
end

begin
  worker.start
rescue Synapsys::Error => e
  warn e.message
  exit 2
end
note('ready', 'worker')
worker.run_forever

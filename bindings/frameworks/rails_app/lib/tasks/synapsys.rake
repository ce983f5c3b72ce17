# frozen_string_literal: true

desc 'Run the jobs that operators start from Core'
task synapsys: :environment do
  SynapsysJobs.new_worker.run_forever
end

<?php

namespace App\Command;

use App\Import;
use Doctrine\DBAL\Connection;
use Psr\Log\LoggerInterface;
use Symfony\Component\Console\Attribute\AsCommand;
use Symfony\Component\Console\Command\Command;
use Symfony\Component\Console\Input\InputInterface;
use Symfony\Component\Console\Output\OutputInterface;
use Synapsys\Worker;

#[AsCommand('app:worker')]
final class WorkerCommand extends Command
{
    public function __construct(private Import $import, private Connection $db, private LoggerInterface $log)
    {
        parent::__construct();
    }

    protected function execute(InputInterface $input, OutputInterface $output): int
    {
        $worker = new Worker();
        $worker->endless('import', $this->import->run(...));
        $worker->afterFork(function (): void {
            $this->db->close(); // The next query opens the job's own connection.
            register_shutdown_function($this->log->close(...)); // Monolog writes what the job buffered.
        });
        $this->log->reset(); // No job repeats what the worker buffered.
        $this->getApplication()->setSignalsToDispatchEvent(); // A command that a job calls leaves SIGTERM alone.
        return $worker->runForever() ? self::SUCCESS : self::FAILURE;
    }
}

<?php

namespace App\Command;

use App\Import;
use Doctrine\DBAL\Connection;
use Psr\Log\LoggerInterface;
use Symfony\Component\Console\Attribute\AsCommand;
use Symfony\Component\Console\Command\Command;
use Symfony\Component\Console\Input\InputInterface;
use Symfony\Component\Console\Output\OutputInterface;
use Synapsys\Monolog\EchoFormatter;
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
            $this->db->close(); // The job opens its own.
            $this->log->close(); // This silences the console handler, which masks nothing.
            EchoFormatter::attach($this->log->getHandlers()[0]);
            register_shutdown_function($this->log->close(...));
        });
        $this->log->reset(); // No job repeats what the worker buffered.
        $this->getApplication()->setSignalsToDispatchEvent(); // Nested commands leave SIGTERM alone.
        return $worker->runForever() ? self::SUCCESS : self::FAILURE;
    }
}

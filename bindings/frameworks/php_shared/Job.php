<?php

namespace Shared;

use Psr\Log\LoggerInterface;
use Synapsys\Run;

/** The job of both applications. It does what the table `task` says. */
abstract class Job
{
    public function __construct(private LoggerInterface $logger)
    {
    }

    abstract protected function selectValue(string $sql): mixed;

    abstract protected function callCommand(): void;

    public function run(Run $run): void
    {
        $this->logConnection('job');
        match ($this->selectValue('select action from task')) {
            'wait' => $this->wait($run),
            'command' => [$this->callCommand(), $this->wait($run)],
            'log' => [$this->logger->debug('too low'), $this->logger->info('card 4111', ['pin' => 1234])],
            'throw' => throw new \LogicException('no such customer'),
            'warn' => fopen('no-such-file', 'r'),
            'exit' => exit(3),
            'fatal' => [ini_set('memory_limit', '64M'), str_repeat('x', 1 << 27)],
        };
    }

    public function logConnection(string $owner): void
    {
        $this->logger->info("$owner has connection " . $this->selectValue('select pg_backend_pid()'));
    }

    /** It sleeps by itself, because waitStop() would take the signal whatever handler is in place. */
    private function wait(Run $run): void
    {
        echo "waiting\n";
        while (!$run->shouldStop()) {
            usleep(10_000);
        }
        $this->logger->info("stopped by {$run->stopReason()}");
    }
}

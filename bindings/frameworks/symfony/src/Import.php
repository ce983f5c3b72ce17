<?php

namespace App;

use Doctrine\DBAL\Connection;
use Psr\Log\LoggerInterface;
use Shared\Job;
use Symfony\Component\Console\Application;
use Symfony\Component\Console\Input\ArrayInput;
use Symfony\Component\Console\Output\NullOutput;

final class Import extends Job
{
    public Application $console;

    public function __construct(private Connection $db, LoggerInterface $logger)
    {
        parent::__construct($logger);
    }

    protected function selectValue(string $sql): mixed
    {
        return $this->db->fetchOne($sql);
    }

    protected function callCommand(): void
    {
        $this->console->doRun(new ArrayInput(['command' => 'help']), new NullOutput());
    }
}

<?php

use Symfony\Bundle\FrameworkBundle\Console\Application;

require 'Symfony/Bundle/FrameworkBundle/autoload.php';
require 'Symfony/Bridge/Monolog/autoload.php';
require 'Doctrine/DBAL/autoload.php';
require __DIR__ . '/../autoload.php';

$kernel = new App\Kernel('prod', false);
$kernel->boot();
$import = $kernel->getContainer()->get(App\Import::class);
$import->console = new Application($kernel);
$import->console->setAutoExit(false);
$import->logConnection('worker');
$status = $import->console->run();
$import->logConnection('worker');
exit($status);

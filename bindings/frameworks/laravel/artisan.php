<?php

use Illuminate\Contracts\Console\Kernel;
use Illuminate\Contracts\Debug\ExceptionHandler;
use Illuminate\Foundation\Application;
use Illuminate\Foundation\Exceptions\Handler;
use Symfony\Component\Console\Input\ArgvInput;
use Symfony\Component\Console\Output\ConsoleOutput;

require 'Illuminate/autoload.php';
require __DIR__ . '/autoload.php';

$app = new Application(__DIR__);
$app->singleton(Kernel::class, App\Kernel::class);
$app->singleton(ExceptionHandler::class, Handler::class);
$kernel = $app->make(Kernel::class);
$kernel->bootstrap();
$app->make(App\Import::class)->logConnection('worker');
$status = $kernel->handle($input = new ArgvInput(), new ConsoleOutput());
$app->make(App\Import::class)->logConnection('worker');
$kernel->terminate($input, $status);
exit($status);

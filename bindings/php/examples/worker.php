<?php

use Synapsys\Run;
use Synapsys\Worker;

require 'vendor/autoload.php';

$worker = new Worker();
$worker->endless('ticker', function (Run $run): void {
    while (!$run->waitStop(0.5)) {
        echo "tick\n";
    }
});
$worker->progressive('report', function (Run $run): void {
    for ($page = 1; $page <= 3 && !$run->shouldStop(); $page++) {
        echo "page $page of 3\n";
    }
});
$worker->runForever();

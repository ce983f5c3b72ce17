<?php

// The probe in PHP. README.md describes it.

declare(strict_types=1);

use Synapsys\Run;
use Synapsys\Worker;
use Synapsys\WorkerException;

foreach (glob(__DIR__ . '/../../bindings/php/src/*.php') as $source) {
    require $source;
}

$events = fopen(getenv('PROBE_EVENTS') ?: '/dev/null', 'a');
$note = fn (string $kind, string $name) => fwrite($events, sprintf("%s %s %.6f\n", $kind, $name, hrtime(true) / 1e9));
$sleep = function (float $seconds): void {
    for ($end = hrtime(true) + $seconds * 1e9; ($left = $end - hrtime(true)) > 0;) {
        usleep((int) ($left / 1000));
    }
};
$loop = function (Run $run) use ($note): void {
    $note('start', 'loop');
    $run->waitStop();
    $note('end', 'loop');
};

$worker = new Worker();
$worker->endless('loop', $loop);
$worker->endless('slow', function (Run $run) use ($note, $sleep): void {
    $note('start', 'slow');
    $run->onStop(fn () => $note('stop', 'slow'));
    $run->waitStop();
    $sleep(3.5);
    $note('end', 'slow');
});
$worker->endless('deaf', fn () => $sleep(60));
$worker->progressive('job', function () use ($note): void {
    echo "hello from job\n";
    $note('start', 'job');
});
$worker->progressive('long', fn (Run $run) => $run->waitStop(60));
$worker->progressive('crash', function () use ($note): void {
    $note('start', 'crash');
    throw new RuntimeException('boom');
});
$worker->progressive('chatty', function () use ($note): void {
    $note('start', 'chatty');
    for ($line = 0, $lines = (int) getenv('PROBE_LINES'); $line < $lines; $line++) {
        printf("%09d %s\n", $line, str_repeat('x', 90));
    }
    $note('end', 'chatty');
});
for ($number = 0; $number < (int) getenv('PROBE_IDLE'); $number++) {
    $worker->endless("idle-$number", $loop);
}

try {
    $worker->runForever(fn () => $note('ready', 'worker'));
} catch (WorkerException $error) {
    fwrite(STDERR, $error->getMessage() . "\n");
    exit(2);
}

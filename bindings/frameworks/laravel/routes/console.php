<?php

use App\Import;
use Illuminate\Support\Facades\{Artisan, DB, Log};
use Synapsys\Monolog\EchoFormatter;
use Synapsys\Worker;

Artisan::command('app:worker', function (Import $import): int {
    $worker = new Worker();
    $worker->endless('import', $import->run(...));
    $worker->afterFork(function (): void {
        array_map(DB::reconnect(...), array_keys(DB::getConnections())); // The job gets its own.
        EchoFormatter::attach(Log::getHandlers()[0]); // Core gets what the log's first handler writes.
        register_shutdown_function(Log::close(...)); // Monolog writes what the job buffered.
    });
    Log::reset(); // No job repeats what the worker buffered.
    return $worker->runForever() ? 0 : 1;
});

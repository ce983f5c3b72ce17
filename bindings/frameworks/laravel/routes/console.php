<?php

use App\Import;
use Illuminate\Support\Facades\{Artisan, DB, Log};
use Monolog\Handler\StreamHandler;
use Synapsys\Worker;

Artisan::command('app:worker', function (Import $import): int {
    $worker = new Worker();
    $worker->endless('import', $import->run(...));
    $worker->afterFork(function (): void {
        array_map(DB::reconnect(...), array_keys(DB::getConnections())); // The job gets its own.
        Log::pushHandler(new StreamHandler('php://stdout')); // Core gets the log, as the file does.
        register_shutdown_function(Log::close(...)); // Monolog writes what the job buffered.
    });
    Log::reset(); // No job repeats what the worker buffered.
    return $worker->runForever() ? 0 : 1;
});

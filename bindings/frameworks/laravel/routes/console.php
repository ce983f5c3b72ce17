<?php

use App\Import;
use Illuminate\Support\Facades\{Artisan, DB, Log};
use Synapsys\Monolog\EchoFormatter;
use Synapsys\Worker;

Artisan::command('app:worker', function (Import $import): int {
    $worker = new Worker();
    $worker->endless('import', $import->run(...));
    $worker->afterFork(function (): void {
        array_map(DB::reconnect(...), array_keys(DB::getConnections()));
        EchoFormatter::attach(Log::getHandlers()[0]);
        register_shutdown_function(Log::close(...));
    });
    Log::reset();
    return $worker->runForever() ? 0 : 1;
});

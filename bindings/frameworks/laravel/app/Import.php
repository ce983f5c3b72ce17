<?php

namespace App;

use Illuminate\Support\Facades\Artisan;
use Illuminate\Support\Facades\DB;
use Shared\Job;

final class Import extends Job
{
    /** It asks PDO, because Laravel's own queries would hide a lost connection by opening another. */
    protected function selectValue(string $sql): mixed
    {
        return DB::connection()->getPdo()->query($sql)->fetchColumn();
    }

    protected function callCommand(): void
    {
        Artisan::call('env');
    }
}

<?php

use Monolog\Handler\BufferHandler;
use Monolog\Handler\StreamHandler;

return [
    'default' => 'stack',
    'channels' => [
        'stack' => ['driver' => 'stack', 'channels' => explode(',', env('LOG_STACK'))],
        'file' => ['driver' => 'single', 'path' => base_path('app.log')],
        'masked' => [
            'driver' => 'single',
            'path' => base_path('app.log'),
            'level' => 'info',
            'tap' => [App\MaskLog::class],
        ],
        'stderr' => ['driver' => 'monolog', 'handler' => StreamHandler::class, 'with' => ['stream' => 'php://stderr']],
        'buffer' => [
            'driver' => 'monolog',
            'handler' => BufferHandler::class,
            'with' => ['handler' => new StreamHandler('php://stderr')],
        ],
    ],
];

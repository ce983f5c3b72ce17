<?php

// Stands in for Composer's autoloader. The tests copy this folder into each application.

spl_autoload_register(function (string $class): void {
    $folders = [
        ['Synapsys\\', getenv('PACKAGE') . '/src'],
        ['Shared\\', __DIR__],
        ['App\\', __DIR__ . '/src'],
        ['App\\', __DIR__ . '/app'],
    ];
    foreach ($folders as [$prefix, $folder]) {
        $file = "$folder/" . strtr(substr($class, strlen($prefix)), '\\', '/') . '.php';
        if (str_starts_with($class, $prefix) && is_file($file)) {
            require $file;
        }
    }
});

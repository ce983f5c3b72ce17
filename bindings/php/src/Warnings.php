<?php

declare(strict_types=1);

namespace Synapsys;

/** @internal */
final class Warnings
{
    /** Stands in for `@`, which still calls the program's error handler, and that may throw. */
    public static function ignore(\Closure $call): mixed
    {
        set_error_handler(fn (): bool => true);
        try {
            return $call();
        } finally {
            restore_error_handler();
        }
    }
}

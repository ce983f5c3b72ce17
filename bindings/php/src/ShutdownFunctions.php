<?php

declare(strict_types=1);

namespace Synapsys;

use FFI;

/** @internal PHP's list of shutdown functions, which only its C API can clear or call. */
final class ShutdownFunctions
{
    /** The versions whose basic_functions.h is known to have the list first in `basic_globals`. */
    private const KNOWN_LAYOUTS = ['8.2'];

    public static function forget(string $version = PHP_MAJOR_VERSION . '.' . PHP_MINOR_VERSION): void
    {
        // A thread-safe build has no such symbol.
        if (!PHP_ZTS && in_array($version, self::KNOWN_LAYOUTS, true)) {
            // The list is not freed, for that would run the destructors of what only it holds.
            $php = FFI::cdef('uintptr_t basic_globals;');
            $php->basic_globals = 0;
        } else {
            FFI::cdef('void php_free_shutdown_functions(void);')->php_free_shutdown_functions();
        }
    }

    public static function call(): void
    {
        FFI::cdef('void php_call_shutdown_functions(void);')->php_call_shutdown_functions();
    }
}

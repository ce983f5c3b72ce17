<?php

declare(strict_types=1);

namespace Synapsys;

use FFI;

/** @internal PHP's list of shutdown functions, which only its C API can clear or call. */
final class ShutdownFunctions
{
    public static function forget(): void
    {
        try {
            // The list is the first of these globals. It is not freed, for that would run destructors.
            $php = FFI::cdef('uintptr_t basic_globals;');
            $php->basic_globals = 0;
        } catch (FFI\Exception) {
            // A thread-safe build has no such symbol.
            FFI::cdef('void php_free_shutdown_functions(void);')->php_free_shutdown_functions();
        }
    }

    public static function call(): void
    {
        FFI::cdef('void php_call_shutdown_functions(void);')->php_call_shutdown_functions();
    }
}

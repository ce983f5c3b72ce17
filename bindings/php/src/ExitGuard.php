<?php

declare(strict_types=1);

namespace Synapsys;

use FFI;

/**
 * @internal Stops `exit` before it reaches the worker's objects and streams. It unwinds the stack
 * with no `catch` or `finally`, but destructs each function's variables, so keep this in one.
 */
final class ExitGuard
{
    /** The versions whose zend_globals.h is known to begin as below. PHP has no call for the status. */
    private const KNOWN_LAYOUTS = ['8.2'];
    private const GLOBALS = '
        struct table { uint32_t header[4]; void *data; uint32_t sizes[4]; intptr_t next; void *destructor; };
        struct {
            uint64_t values[4];
            void *symbol_table_cache[34];
            struct table symbols, included_files;
            void *bailout;
            int error_reporting, exit_status;
        } executor_globals;
    ';

    /** @param \Closure(int): never $onExit gets the status */
    private function __construct(private \Closure $onExit)
    {
    }

    /** Returns null where the status cannot be read. `exit` then takes its usual course. */
    public static function create(\Closure $onExit): ?self
    {
        $isKnown = !PHP_ZTS && in_array(PHP_MAJOR_VERSION . '.' . PHP_MINOR_VERSION, self::KNOWN_LAYOUTS, true);
        return $isKnown ? new self($onExit) : null;
    }

    public function __destruct()
    {
        $php = FFI::cdef(self::GLOBALS);
        ($this->onExit)($php->executor_globals->exit_status);
    }
}

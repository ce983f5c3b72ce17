<?php

declare(strict_types=1);

namespace Synapsys;

/** @internal What a child does from the fork to its end. It never returns to the worker's code. */
final class ChildMain
{
    private const FATAL = E_ERROR | E_PARSE | E_CORE_ERROR | E_COMPILE_ERROR | E_USER_ERROR;

    private bool $hasBegunShutdown = false;

    public function __construct(private Report $report)
    {
    }

    /** Ends with _exit, since the destructors of the worker's objects are not the child's to run. */
    public function perform(\Closure $separate, \Closure $work): never
    {
        $guard = ExitGuard::create($this->endAfterExit(...));
        try {
            $this->attempt(function () use ($separate, $work): void {
                try {
                    $separate();
                } finally {
                    // This can run destructors, which must not reach the worker's connections.
                    ShutdownFunctions::forget();
                }
                register_shutdown_function($this->beginShutdown(...));
                self::endBuffers(ob_end_clean(...));
                mt_srand();
                pcntl_signal(SIGINT, SIG_DFL);
                pcntl_signal(SIGCHLD, SIG_DFL);
                $work();
            });
            if (!$this->hasBegunShutdown) {
                $this->attempt(ShutdownFunctions::call(...));
            }
        } finally {
            $this->end();
        }
    }

    private function endAfterExit(int $status): never
    {
        if (!$this->hasBegunShutdown) {
            // A shutdown function may call `exit` too.
            $guard = ExitGuard::create($this->end(...));
            $this->attempt(ShutdownFunctions::call(...));
        }
        $this->end($status);
    }

    private function attempt(\Closure $step): void
    {
        try {
            $step();
        } catch (\Throwable $error) {
            try {
                $this->report->fail((string) $error ?: $error::class);
            } catch (\Throwable) {
                $this->report->fail($error::class . ': ' . $error->getMessage());
            }
        }
    }

    /** The first shutdown function, before those of the job. */
    private function beginShutdown(): void
    {
        if ($this->hasBegunShutdown) {
            exit; // One of them has called `exit`. This keeps its code, and keeps them from running twice.
        }
        $this->hasBegunShutdown = true;
        ini_set('memory_limit', '-1');
        if ($this->reportFatalError()) {
            register_shutdown_function($this->end(...));
        }
    }

    private function reportFatalError(): bool
    {
        $error = error_get_last();
        $isFatal = $error && $error['type'] & self::FATAL;
        if ($isFatal) {
            $this->report->fail("{$error['message']} in {$error['file']}:{$error['line']}");
        }
        return $isFatal;
    }

    private function end(int $status = 0): never
    {
        try {
            $this->reportFatalError();
            $this->attempt(fn () => self::endBuffers(ob_end_flush(...)));
        } finally {
            Native::libc()->_exit($this->report->exitCode() ?: $status);
        }
    }

    private static function endBuffers(\Closure $endOne): void
    {
        while (ob_get_level() > 0 && Warnings::ignore($endOne)) {
            continue;
        }
    }
}

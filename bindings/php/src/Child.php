<?php

declare(strict_types=1);

namespace Synapsys;

use FFI\CData;

/** @internal The process of one run. */
final class Child
{
    private const PR_SET_PDEATHSIG = 1;
    private const FATAL = E_ERROR | E_PARSE | E_CORE_ERROR | E_COMPILE_ERROR | E_USER_ERROR;
    /** Fits an empty pipe, so that the child can leave it there and exit. */
    private const REASON_BYTES = 32768;

    /** @param list<Relay> $relays */
    private function __construct(private CData $run, private int $pid, private int $reasons, public array $relays)
    {
    }

    /** Takes over a reserved run. Returns null if it did not begin. */
    public static function launch(CData $run, \Closure $job): ?self
    {
        $library = Native::library();
        $identity = [$library->synapsys_run_name($run), $library->synapsys_run_id($run)];
        $parent = getmypid();
        $pipes = Native::pipes(4);
        [$out, $err, $reasons, $gate] = $pipes;
        // A stop that comes before the child has its handler waits for it.
        pcntl_sigprocmask(SIG_BLOCK, [SIGTERM], $mask);
        $pid = $pipes ? @pcntl_fork() : -1;
        if ($pid === 0) {
            Native::libc()->prctl(self::PR_SET_PDEATHSIG, SIGKILL);
            posix_setpgid(0, 0); // Ctrl-C is for the worker, which passes it on as a stop
            Native::libc()->dup2($out[1], 1);
            Native::libc()->dup2($err[1], 2);
            while (!Native::poll([[$gate[0], Native::POLLIN]], 100) && posix_getppid() === $parent) {
                continue;
            }
            if (posix_getppid() === $parent) {
                self::perform($job, new Run(...$identity), $reasons[1]);
            }
            Native::libc()->_exit(1);
        }
        pcntl_sigprocmask(SIG_SETMASK, $mask);
        if ($pid > 0 && $library->synapsys_run_confirm($run) === $library->SYNAPSYS_OK) {
            Native::libc()->write($gate[1], '!', 1);
            Native::close($out[1], $err[1], $reasons[1], ...$gate);
            return new self($run, $pid, $reasons[0], [new Relay($out[0], 1, $run), new Relay($err[0], 2, $run)]);
        }
        if ($pid > 0) {
            posix_kill($pid, SIGKILL);
            pcntl_waitpid($pid, $status);
        } else {
            $library->synapsys_run_fail($run, 'no process or pipe was to be had for it');
        }
        Native::close(...array_merge(...$pipes ?? []));
        $library->synapsys_run_free($run);
        return null;
    }

    public function passOnStop(): void
    {
        if (Native::library()->synapsys_run_should_stop($this->run)) {
            posix_kill($this->pid, SIGTERM);
        }
    }

    public function kill(): void
    {
        posix_kill(-$this->pid, SIGKILL) || posix_kill($this->pid, SIGKILL);
        $this->reap(0);
    }

    /** If the process has ended, reports and frees the run, and returns true. */
    public function reap(int $flags = WNOHANG): bool
    {
        $reaped = pcntl_waitpid($this->pid, $status, $flags);
        if ($reaped === 0) {
            return false;
        }
        array_walk($this->relays, fn (Relay $relay) => $relay->finish());
        $reason = Native::read($this->reasons) ?: match (true) {
            $reaped < 0 => 'something else took its exit status',
            pcntl_wifsignaled($status) => 'killed by signal ' . pcntl_wtermsig($status),
            pcntl_wexitstatus($status) !== 0 => 'exited with ' . pcntl_wexitstatus($status),
            default => null,
        };
        Native::close($this->reasons);
        $library = Native::library();
        if ($reason === null) {
            $library->synapsys_run_complete($this->run);
        } else {
            $library->synapsys_run_fail($this->run, str_replace("\0", '', $reason));
        }
        $library->synapsys_run_free($this->run);
        return true;
    }

    /** Ends with _exit, or destructors would close connections that the parent still uses. */
    private static function perform(\Closure $job, Run $run, int $reasons): never
    {
        $end = function (string $reason) use ($reasons): never {
            while (@ob_end_flush()) {
                continue;
            }
            Native::libc()->write($reasons, $reason, min(strlen($reason), self::REASON_BYTES));
            Native::libc()->_exit($reason === '' ? 0 : 1);
        };
        register_shutdown_function(function () use ($end): void {
            ini_set('memory_limit', '-1');
            $error = error_get_last();
            if ($error && $error['type'] & self::FATAL) {
                $end("{$error['message']} in {$error['file']}:{$error['line']}");
            }
        });
        while (@ob_end_clean()) {
            continue;
        }
        mt_srand();
        pcntl_sigprocmask(SIG_UNBLOCK, [SIGTERM]);
        pcntl_signal(SIGINT, SIG_DFL);
        pcntl_signal(SIGCHLD, SIG_DFL);
        try {
            $job($run);
        } catch (\Throwable $error) {
            $end((string) $error);
        }
        $end('');
    }
}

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
    /** The child writes this, which no reason holds, as soon as its job has learned of a stop. */
    private const STOP_SEEN = "\0";

    /**
     * @param int $reports the pipe that brings STOP_SEEN and the reason for a failure
     * @param int|null $gate the pipe on which the child waits to begin, until it has been told to
     * @param CData $stopReason the byte in which the child finds why it got SIGTERM
     * @param list<Relay> $relays
     */
    private function __construct(
        private CData $run,
        public readonly string $name,
        private int $pid,
        private int $reports,
        private ?int $gate,
        private CData $stopReason,
        public array $relays,
    ) {
    }

    /** Takes over a reserved run, or fails it and returns null. The job waits for confirm() and beginIfDue(). */
    public static function fork(CData $run, \Closure $job): ?self
    {
        $library = Native::library();
        $identity = [$library->synapsys_run_name($run), $library->synapsys_run_id($run)];
        $parent = getmypid();
        $pipes = Native::pipes(4);
        [$out, $err, $reports, $gate] = $pipes;
        $stopReason = Native::shareByte();
        // A stop that comes before the child has its handler waits for it.
        pcntl_sigprocmask(SIG_BLOCK, [SIGTERM], $mask);
        $pid = $pipes && $stopReason !== null ? @pcntl_fork() : -1;
        if ($pid === 0) {
            Native::libc()->prctl(self::PR_SET_PDEATHSIG, SIGKILL);
            posix_setpgid(0, 0); // Ctrl-C is for the worker, which passes it on as a stop
            Native::libc()->dup2($out[1], 1);
            Native::libc()->dup2($err[1], 2);
            while (!Native::poll([[$gate[0], Native::POLLIN]], 100) && posix_getppid() === $parent) {
                continue;
            }
            if (posix_getppid() === $parent) {
                $onStopSeen = fn () => Native::libc()->write($reports[1], self::STOP_SEEN, 1);
                $readReason = fn () => self::nameStopReason($stopReason[0]);
                $childsRun = new Run(...$identity, onStopSeen: $onStopSeen, readReason: $readReason);
                self::perform($job, $childsRun, $reports[1]);
            }
            Native::libc()->_exit(1);
        }
        pcntl_sigprocmask(SIG_SETMASK, $mask);
        if ($pid > 0) {
            Native::close($out[1], $err[1], $reports[1], $gate[0]);
            $relays = [new Relay($out[0], 1, $run), new Relay($err[0], 2, $run)];
            return new self($run, $identity[0], $pid, $reports[0], $gate[1], $stopReason, $relays);
        }
        $library->synapsys_run_fail($run, 'no process or pipe was to be had for it');
        Native::close(...array_merge(...$pipes ?? []));
        Native::freeByte($stopReason);
        $library->synapsys_run_free($run);
        return null;
    }

    /** Acknowledges the start. If that was withdrawn, ends the process, frees the run and returns false. */
    public function confirm(): bool
    {
        $library = Native::library();
        if ($library->synapsys_run_confirm($this->run) === $library->SYNAPSYS_OK) {
            return true;
        }
        posix_kill($this->pid, SIGKILL);
        pcntl_waitpid($this->pid, $status);
        array_walk($this->relays, fn (Relay $relay) => $relay->finish());
        Native::close($this->reports, $this->gate);
        Native::freeByte($this->stopReason);
        $library->synapsys_run_free($this->run);
        return false;
    }

    /** Lets the job begin if it may. Otherwise a BEGIN event says when to ask again. */
    public function beginIfDue(): void
    {
        $library = Native::library();
        if ($this->gate !== null && $library->synapsys_run_wait_to_begin($this->run, 0) === $library->SYNAPSYS_OK) {
            Native::libc()->write($this->gate, '!', 1);
            $this->closeGate();
        }
    }

    public function passOnStop(): void
    {
        if (Native::library()->synapsys_run_should_stop($this->run)) {
            $this->stopReason[0] = Native::library()->synapsys_run_stop_reason($this->run);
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
        $this->closeGate();
        $this->report($reaped < 0 ? null : $status);
        return true;
    }

    private function closeGate(): void
    {
        if ($this->gate !== null) {
            Native::close($this->gate);
            $this->gate = null;
        }
    }

    private function report(?int $status): void
    {
        $library = Native::library();
        $reported = Native::read($this->reports) ?? '';
        $hasDiedOfStop = $status !== null && pcntl_wifsignaled($status) && pcntl_wtermsig($status) === SIGTERM
            && $library->synapsys_run_should_stop($this->run);
        $reason = str_replace(self::STOP_SEEN, '', $reported) ?: match (true) {
            $status === null => 'something else took its exit status',
            $hasDiedOfStop => null,
            pcntl_wifsignaled($status) => 'killed by signal ' . pcntl_wtermsig($status),
            pcntl_wexitstatus($status) !== 0 => 'exited with ' . pcntl_wexitstatus($status),
            default => null,
        };
        Native::close($this->reports);
        Native::freeByte($this->stopReason);
        $library->synapsys_run_set_stop_seen($this->run, $hasDiedOfStop || str_contains($reported, self::STOP_SEEN));
        if ($reason === null) {
            $library->synapsys_run_complete($this->run);
        } else {
            $library->synapsys_run_fail($this->run, $reason);
        }
        $library->synapsys_run_free($this->run);
    }

    /** A SIGTERM that the worker did not send counts as a shutdown, since a supervisor signals every process. */
    private static function nameStopReason(int $number): string
    {
        return match ($number) {
            Native::library()->SYNAPSYS_STOP_OPERATOR => 'operator',
            Native::library()->SYNAPSYS_STOP_HOST => 'host',
            default => 'shutdown',
        };
    }

    /** Makes a reason fit the pipe. A cut takes its whole word, or the library could not mask a token there. */
    private static function fit(string $reason): string
    {
        $reason = str_replace(self::STOP_SEEN, '', $reason);
        if (strlen($reason) <= self::REASON_BYTES) {
            return $reason;
        }
        // A longer word is in a line that the library cuts earlier.
        return preg_replace('/(?<![!-~])[!-~]{1,16000}+$/D', '', substr($reason, 0, self::REASON_BYTES));
    }

    /** Ends with _exit, or destructors would close connections that the parent still uses. */
    private static function perform(\Closure $job, Run $run, int $reports): never
    {
        $end = function (string $reason) use ($reports): never {
            while (@ob_end_flush()) {
                continue;
            }
            $text = self::fit($reason);
            Native::libc()->write($reports, $text, strlen($text));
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

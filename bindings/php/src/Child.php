<?php

declare(strict_types=1);

namespace Synapsys;

use FFI\CData;

/** @internal The process of one run, as the worker sees it. */
final class Child
{
    private const USED_AFTER_FORK = [
        ChildMain::class, ExitGuard::class, ProcessGroup::class, Report::class, ShutdownFunctions::class,
    ];

    private bool $hasStoppedSubprocess = false;
    private ?string $killReason = null;
    private ?string $failure = null;

    /**
     * @param int $reports the pipe that brings its Report
     * @param int|null $gate the pipe on which the child waits to begin, until it has been told to
     * @param CData $stopReason the byte in which the child finds why it got SIGTERM
     * @param list<Relay> $relays
     */
    private function __construct(
        private CData $run,
        public readonly string $name,
        private ProcessGroup $group,
        private int $reports,
        private ?int $gate,
        private CData $stopReason,
        public readonly array $relays,
    ) {
    }

    /**
     * Takes over a reserved run, or fails it and returns null. The job waits for beginIfDue().
     * @param array<int, LocalOutput> $copies where stdout (1) and stderr (2) go besides the run
     */
    public static function fork(CData $run, \Closure $job, array $copies): ?self
    {
        $library = Native::library();
        $identity = [$library->synapsys_run_name($run), $library->synapsys_run_id($run)];
        $worker = posix_getpid();
        // The child must not load a class before it has its own position in a phar.
        array_map(class_exists(...), self::USED_AFTER_FORK);
        $inherited = InheritedDescriptors::list();
        // PHP writes with send() to a stream that was a socket when it was opened, as under systemd.
        $areSockets = [InheritedDescriptors::isSocket(1), InheritedDescriptors::isSocket(2), false, false, false];
        $pipes = Native::pipes($areSockets);
        [$out, $err, $reports, $gate, $killPipe] = $pipes;
        $stopReason = Native::shareByte();
        // A stop that comes before the child has its handler waits for it.
        pcntl_sigprocmask(SIG_BLOCK, [SIGTERM], $mask);
        $pid = $pipes && $stopReason !== null ? Warnings::ignore(pcntl_fork(...)) : -1;
        if ($pid === 0) {
            $report = new Report($reports[1]);
            $separate = function () use ($worker, $inherited, $out, $err, $reports, $gate): void {
                Native::closePipesExcept($out[1], $err[1], $reports[1], $gate[0]);
                ProcessGroup::lead($worker);
                $inherited->separate($out[1], $err[1]);
            };
            $work = function () use ($job, $identity, $gate, $stopReason, $report): void {
                while (!Native::poll([[$gate[0], Native::POLLIN]], -1)) {
                    continue;
                }
                if (Native::read($gate[0]) !== null) {
                    $run = new Run(...$identity, onStopSeen: $report->noteStopSeen(...), reasonByte: $stopReason);
                    pcntl_sigprocmask(SIG_UNBLOCK, [SIGTERM]);
                    $job($run);
                }
            };
            try {
                (new ChildMain($report))->perform($separate, $work);
            } finally {
                Native::libc()->_exit(1); // A signal handler can throw between any two statements.
            }
        }
        pcntl_sigprocmask(SIG_SETMASK, $mask);
        if ($pid > 0) {
            Native::close($out[1], $err[1], $reports[1], $gate[0]);
            $relays = [
                new Relay($out[0], 1, $run, $copies[1] ?? null),
                new Relay($err[0], 2, $run, $copies[2] ?? null),
            ];
            $group = new ProcessGroup($pid, $killPipe);
            return new self($run, $identity[0], $group, $reports[0], $gate[1], $stopReason, $relays);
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
        $this->group->signal(SIGKILL);
        pcntl_waitpid($this->group->leader, $status);
        $this->finishRelays();
        $this->free();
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
            $this->hasStoppedSubprocess = $this->hasStoppedSubprocess || $this->group->hasSubprocess();
            $this->group->signal(SIGTERM);
        }
    }

    /** The run is reported by reap(). */
    public function kill(string $reason): void
    {
        $this->killReason = $reason;
        $this->group->signal(SIGKILL);
    }

    /** If the process has ended, reports and frees the run, and returns true. */
    public function reap(int $flags = WNOHANG): bool
    {
        do {
            $reaped = pcntl_waitpid($this->group->leader, $status, $flags);
        } while ($reaped < 0 && pcntl_get_last_error() === PCNTL_EINTR);
        if ($reaped === 0) {
            return false;
        }
        if ($reaped > 0 && pcntl_wifsignaled($status) && pcntl_wtermsig($status) !== SIGTERM) {
            $this->group->killRest(); // The job had no chance to end its subprocesses.
        }
        $this->finishRelays();
        $this->report($reaped < 0 ? null : $status);
        $this->free();
        return true;
    }

    /** Why it failed, once it has been reaped. */
    public function failure(): ?string
    {
        return $this->failure;
    }

    private function report(?int $status): void
    {
        $library = Native::library();
        [$reported, $hasSeenStop] = Report::read($this->reports);
        $hasDiedOfStop = $status !== null && pcntl_wifsignaled($status) && pcntl_wtermsig($status) === SIGTERM
            && $library->synapsys_run_should_stop($this->run);
        $this->failure = $reported ?? match (true) {
            $status === null => 'something else took its exit status',
            $hasDiedOfStop => null,
            pcntl_wifsignaled($status) => $this->killReason ?? 'killed by signal ' . pcntl_wtermsig($status),
            pcntl_wexitstatus($status) !== 0 => 'exited with ' . pcntl_wexitstatus($status),
            default => null,
        };
        $library->synapsys_run_set_stop_seen($this->run, $hasSeenStop || $hasDiedOfStop || $this->hasStoppedSubprocess);
        if ($this->failure === null) {
            $library->synapsys_run_complete($this->run);
        } else {
            $library->synapsys_run_fail($this->run, $this->failure);
        }
    }

    private function finishRelays(): void
    {
        foreach ($this->relays as $relay) {
            $relay->finish();
        }
    }

    private function closeGate(): void
    {
        if ($this->gate !== null) {
            Native::close($this->gate);
            $this->gate = null;
        }
    }

    private function free(): void
    {
        $this->closeGate();
        $this->group->release();
        Native::close($this->reports);
        Native::freeByte($this->stopReason);
        Native::library()->synapsys_run_free($this->run);
    }
}

<?php

declare(strict_types=1);

namespace Synapsys;

use FFI\CData;

/**
 * One execution of a job, as its own process sees it. A stop arrives as SIGTERM, so it cuts a `sleep` short.
 *
 * How it ends:
 * - An exception, a fatal error, a signal or an exit code other than 0 makes it `failed`, with up to 32 KiB
 *   of the cause as its last output. Death by a stop's own SIGTERM counts as obeying the stop.
 * - The shutdown functions that the job registers run. The worker's do not, nor the destructor of any
 *   object that lives on.
 * - On a thread-safe PHP, or one newer than 8.2, `exit` does run those destructors and closes the worker's
 *   streams, which removes its tmpfile() and repeats what its gzopen() had buffered. There, too, an object
 *   that only the worker's shutdown functions hold is destructed as a run begins.
 *
 * What it inherits:
 * - The worker's connections look closed, and live on in the worker. Listening and datagram sockets stay
 *   shared. SQLite is a file, so its handle is live, and is not safe to use.
 * - A file that the worker opened only to read has its own position and `flock` in each run. One that it
 *   can write shares both. Of a tmpfile() or php://temp, each run gets a copy. So it does of a file from
 *   `tempnam(sys_get_temp_dir(), 'php')` opened as 'r+b', which looks the same: use another prefix.
 * - It has the worker's stdin, but no controlling terminal, so /dev/tty cannot be opened.
 *
 * Its output:
 * - php://stdout and php://stderr reach Core, even if the worker opened them.
 * - It waits for a slow reader of the worker's stdout or stderr. If that takes nothing for 1 s, or at a
 *   stop, the job goes on: 2 MiB are kept for the reader, and the rest goes to Core alone, with a warning.
 *
 * Its subprocesses:
 * - They get a stop's SIGTERM too, and are killed with the job. They outlive a job that ends by itself.
 * - If the worker is killed, so are the job and its process group, which `timeout` leaves unless given
 *   --foreground. If a pcntl_fork() that the worker made during the run lives on, the subprocesses last
 *   until that ends.
 * - A job's own pcntl_fork() that throws prints the error and exits with 255. That does not fail the run.
 */
final class Run
{
    private bool $isStopped = false;
    private ?string $stopReason = null;
    private bool $hasSeenStop = false;
    /** @var list<callable(): mixed> */
    private array $hooks = [];

    /**
     * @internal
     * @param \Closure(): mixed $onStopSeen is called when the job first learns of a stop
     * @param CData $reasonByte is where the worker puts its reason before it sends a stop
     */
    public function __construct(
        public readonly string $name,
        public readonly int $id,
        private \Closure $onStopSeen,
        private CData $reasonByte,
    ) {
        pcntl_async_signals(true);
        pcntl_signal(SIGTERM, $this->stop(...));
    }

    public function shouldStop(): bool
    {
        if (!$this->isStopped) {
            return false;
        }
        $this->noteStopSeen();
        return true;
    }

    /**
     * It is 'host' if another worker took this one's place. A SIGTERM from elsewhere, such as systemd, is 'shutdown'.
     * @return 'operator'|'shutdown'|'host'|null who asked for the stop, if there is one
     */
    public function stopReason(): ?string
    {
        return $this->shouldStop() ? $this->stopReason : null;
    }

    /** Sleeps until a stop, or for that many seconds. Returns whether there is a stop. */
    public function waitStop(float $seconds = INF): bool
    {
        $deadline = Clock::now() + $seconds;
        // Blocked, the signal cannot slip in between the test and the wait.
        pcntl_sigprocmask(SIG_BLOCK, [SIGTERM], $mask);
        pcntl_signal_dispatch();
        $hasArrived = false;
        while (!$this->isStopped && !$hasArrived && ($left = min($deadline - Clock::now(), 3600)) > 1e-6) {
            $wait = fn () => pcntl_sigtimedwait([SIGTERM], $info, (int) $left, (int) (fmod($left, 1) * 1e9));
            $hasArrived = Warnings::ignore($wait) > 0;
        }
        pcntl_sigprocmask(SIG_SETMASK, $mask);
        if ($hasArrived) {
            $this->stop();
        }
        return $this->shouldStop();
    }

    /** Calls the hook at a stop, between two statements of the job, or now if that has come. */
    public function onStop(callable $hook): void
    {
        $this->hooks[] = $hook;
        if ($this->isStopped) {
            $this->stop();
        }
    }

    private function stop(): void
    {
        // A SIGTERM that the worker did not send counts as a shutdown, since a supervisor signals every process.
        $this->stopReason ??= match ($this->reasonByte[0]) {
            Native::library()->SYNAPSYS_STOP_OPERATOR => 'operator',
            Native::library()->SYNAPSYS_STOP_HOST => 'host',
            default => 'shutdown',
        };
        $this->isStopped = true;
        while ($hook = array_shift($this->hooks)) {
            $this->noteStopSeen();
            $hook();
        }
    }

    private function noteStopSeen(): void
    {
        if (!$this->hasSeenStop) {
            $this->hasSeenStop = true;
            ($this->onStopSeen)();
        }
    }
}

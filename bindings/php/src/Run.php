<?php

declare(strict_types=1);

namespace Synapsys;

/** One execution of a job, as its own process sees it. A stop arrives as SIGTERM. */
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
     * @param \Closure(): string $readReason is called when a stop has arrived
     */
    public function __construct(
        public readonly string $name,
        public readonly int $id,
        private \Closure $onStopSeen,
        private \Closure $readReason,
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

    /** @return 'operator'|'shutdown'|'host'|null who asked for the stop, if there is one */
    public function stopReason(): ?string
    {
        return $this->shouldStop() ? $this->stopReason : null;
    }

    /** Sleeps until a stop, or for that many seconds. Returns whether there is a stop. */
    public function waitStop(float $seconds = INF): bool
    {
        $deadline = hrtime(true) / 1e9 + $seconds;
        // Blocked, the signal cannot slip in between the test and the wait.
        pcntl_sigprocmask(SIG_BLOCK, [SIGTERM], $mask);
        pcntl_signal_dispatch();
        $hasArrived = false;
        while (!$this->isStopped && !$hasArrived && ($left = min($deadline - hrtime(true) / 1e9, 3600)) > 1e-6) {
            $hasArrived = @pcntl_sigtimedwait([SIGTERM], $info, (int) $left, (int) (fmod($left, 1) * 1e9)) > 0;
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
        $this->stopReason ??= ($this->readReason)();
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

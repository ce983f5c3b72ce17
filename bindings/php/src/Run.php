<?php

declare(strict_types=1);

namespace Synapsys;

use FFI\CData;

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

    /** @return 'operator'|'shutdown'|'host'|null who asked for the stop, if there is one */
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

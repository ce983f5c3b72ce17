<?php

declare(strict_types=1);

namespace Synapsys;

/** @internal Jobs' output on its way to the worker's stdout or stderr. It never waits for them. */
final class LocalOutput
{
    /** What a pipe that polls as writable takes without blocking. */
    private const PIPE_BUF = 4096;
    private const BEHIND_BYTES = 65536;
    private const MOST_BYTES = 2 << 20;
    private const BLOCKED_SECONDS = 1;

    private string $held = '';
    private float $movedAt = 0;
    private bool $isDropping = false;

    /** @param \Closure(string): mixed $warn */
    public function __construct(private int $descriptor, private \Closure $warn)
    {
    }

    public function add(string $bytes): void
    {
        if ($this->held === '') {
            $this->movedAt = Clock::now();
            $this->isDropping = false;
        }
        if (strlen($this->held) < self::MOST_BYTES) {
            $this->held .= $bytes;
            $this->step();
        } else {
            $this->warnOfDrop();
        }
    }

    /** Whether it has a backlog that its reader is still working on. */
    public function isBehind(): bool
    {
        return strlen($this->held) >= self::BEHIND_BYTES && !$this->isBlocked();
    }

    /** @return array{int, int}|null what to wait for, if anything */
    public function interest(): ?array
    {
        return $this->held === '' ? null : [$this->descriptor, Native::POLLOUT];
    }

    public function step(): void
    {
        $done = 0;
        while ($done < strlen($this->held) && Native::poll([$this->interest()], 0)) {
            $piece = substr($this->held, $done, self::PIPE_BUF);
            $written = Native::libc()->write($this->descriptor, $piece, strlen($piece));
            $done = $written > 0 ? $done + $written : strlen($this->held);
            $this->movedAt = Clock::now();
        }
        $this->held = substr($this->held, $done);
    }

    /** Writes the rest, unless the reader is blocked or the deadline comes first. */
    public function finish(float $deadline): void
    {
        $this->step();
        while ($this->held !== '' && !$this->isBlocked() && Clock::now() < $deadline) {
            Native::poll([$this->interest()], 10);
            $this->step();
        }
        if ($this->held !== '') {
            $this->held = '';
            $this->warnOfDrop();
        }
    }

    private function isBlocked(): bool
    {
        return Clock::now() - $this->movedAt > self::BLOCKED_SECONDS;
    }

    private function warnOfDrop(): void
    {
        if (!$this->isDropping) {
            $this->isDropping = true;
            $name = $this->descriptor === 1 ? 'stdout' : 'stderr';
            ($this->warn)("$name is blocked, so some of the jobs' output goes to Core alone");
        }
    }
}

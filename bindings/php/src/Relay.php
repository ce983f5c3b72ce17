<?php

declare(strict_types=1);

namespace Synapsys;

use FFI\CData;

/** @internal Copies a child's stream to Core and to ours. If ours is stuck, only the child waits. */
final class Relay
{
    /** What a pipe that polls as writable takes without blocking. */
    private const PIPE_BUF = 4096;

    private string $held = '';

    /** @param int $stream 1 or 2, which is both the local descriptor and the library's constant */
    public function __construct(private ?int $source, private int $stream, private CData $run)
    {
    }

    /** @return array{int, int}|null what to wait for, or null when all is done */
    public function interest(): ?array
    {
        if ($this->held !== '') {
            return [$this->stream, Native::POLLOUT];
        }
        return $this->source === null ? null : [$this->source, Native::POLLIN];
    }

    public function step(): void
    {
        if ($this->held === '') {
            $this->take();
        }
        while ($this->held !== '' && Native::poll([[$this->stream, Native::POLLOUT]], 0)) {
            $written = Native::libc()->write($this->stream, $this->held, min(strlen($this->held), self::PIPE_BUF));
            $this->held = $written > 0 ? substr($this->held, $written) : '';
        }
    }

    /** Takes what the child left. The limit is for a grandchild that writes on. */
    public function finish(): void
    {
        for ($reads = 0; $reads < 16; $reads++) {
            $this->take();
        }
        $this->close();
    }

    private function take(): void
    {
        $bytes = $this->source === null ? null : Native::read($this->source);
        if ($bytes === null) {
            $this->close();
        } elseif ($bytes !== '') {
            Native::library()->synapsys_run_write($this->run, $this->stream, $bytes, strlen($bytes));
            $this->held .= $bytes;
        }
    }

    private function close(): void
    {
        if ($this->source !== null) {
            Native::close($this->source);
            $this->source = null;
        }
    }
}

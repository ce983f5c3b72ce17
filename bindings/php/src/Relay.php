<?php

declare(strict_types=1);

namespace Synapsys;

use FFI\CData;

/** @internal Copies a child's stream to its run, and to the worker's own. */
final class Relay
{
    /** @param int $stream 1 or 2, the library's constant */
    public function __construct(
        private ?int $source,
        private int $stream,
        private CData $run,
        private ?LocalOutput $copy,
    ) {
    }

    /** @return array{int, int}|null what to wait for, if anything */
    public function interest(): ?array
    {
        if ($this->source === null) {
            return null;
        }
        // A job waits for a slow reader, as any program does, but not once it has to stop.
        $mustWait = $this->copy?->isBehind() && !Native::library()->synapsys_run_stop_requested($this->run);
        return $mustWait ? null : [$this->source, Native::POLLIN];
    }

    public function step(): void
    {
        if ($this->interest()) {
            $this->take();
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
            $this->copy?->add($bytes);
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

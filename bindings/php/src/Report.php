<?php

declare(strict_types=1);

namespace Synapsys;

/** @internal What a child tells its worker, through a pipe that is read once the child has ended. */
final class Report
{
    /** Fits an empty pipe, so that the child can leave it there and exit. */
    private const REASON_BYTES = 32768;
    /** No reason holds this. */
    private const STOP_SEEN = "\0";

    private bool $hasFailed = false;
    private int $reporter;

    public function __construct(private int $pipe)
    {
        $this->reporter = posix_getpid();
    }

    /** @return array{string|null, bool} the reason for a failure, and whether the job learned of a stop */
    public static function read(int $pipe): array
    {
        $text = Native::read($pipe) ?? '';
        return [str_replace(self::STOP_SEEN, '', $text) ?: null, str_contains($text, self::STOP_SEEN)];
    }

    public function noteStopSeen(): void
    {
        if ($this->isReporter()) {
            Native::libc()->write($this->pipe, self::STOP_SEEN, 1);
        }
    }

    /** The first reason counts. A fork of the job prints it instead, since the job may handle that failure. */
    public function fail(string $reason): void
    {
        if (!$this->hasFailed) {
            $this->hasFailed = true;
            [$descriptor, $text] = $this->isReporter() ? [$this->pipe, self::fit($reason)] : [2, "$reason\n"];
            Native::libc()->write($descriptor, $text, strlen($text));
        }
    }

    public function exitCode(): int
    {
        return $this->hasFailed ? 255 : 0;
    }

    private function isReporter(): bool
    {
        return posix_getpid() === $this->reporter;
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
}

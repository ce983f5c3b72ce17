<?php

declare(strict_types=1);

namespace Synapsys;

/** Runs a job in a unit test, in a process of its own as a worker would, with no Core. */
final class Testing
{
    /** @param callable(Run): mixed $job */
    public static function start(callable $job, string $name = 'job'): RunningJob
    {
        return new RunningJob($job(...), $name);
    }

    /**
     * Runs a job that finishes by itself.
     * @param callable(Run): mixed $job
     */
    public static function run(callable $job, float $seconds = 10): Outcome
    {
        return self::start($job)->wait($seconds);
    }
}

<?php

declare(strict_types=1);

namespace Synapsys;

use FFI\CData;

/** Comes from Testing::start(). The job is killed when this is let go of. */
final class RunningJob
{
    private const POLL_MS = 5;

    private CData $run;
    private Child $child;
    private int $owner;
    private bool $hasEnded = false;

    /** @internal */
    public function __construct(\Closure $job, string $name)
    {
        $library = Native::library();
        $this->owner = posix_getpid();
        $run = str_contains($name, "\0") ? null : $library->synapsys_run_rehearse($name);
        // The child frees the run at its end, and the transcript is read after that.
        $this->run = $library->synapsys_run_retain($run ?? throw new \ValueError('that is no name for a job'));
        $child = Child::fork($run, $job, []);
        if ($child === null) {
            $library->synapsys_run_release($this->run);
            throw new WorkerException('no process or pipe was to be had for the job', $library->SYNAPSYS_ERR_SYSTEM);
        }
        $this->child = $child;
        $child->beginIfDue();
    }

    public function __destruct()
    {
        // A job that calls `exit` destroys its copy of this.
        if (posix_getpid() !== $this->owner) {
            return;
        }
        if (!$this->hasEnded) {
            $this->child->kill('killed, since its test has ended');
            $this->child->reap(0);
        }
        Native::library()->synapsys_run_release($this->run);
    }

    /** @return list<string> its lines so far */
    public function output(): array
    {
        $this->advance(0);
        return array_column($this->transcript()['lines'], 1);
    }

    /** Waits until a line contains the text. Throws a RuntimeException if the job ends or the time passes first. */
    public function waitForOutput(string $text, float $seconds = 10): void
    {
        $deadline = Clock::now() + $seconds;
        while (!array_filter($lines = $this->output(), fn (string $line) => str_contains($line, $text))) {
            if ($this->hasEnded || Clock::now() > $deadline) {
                throw new \RuntimeException("no line contains '$text'. The job wrote:\n" . implode("\n", $lines));
            }
            $this->advance(self::POLL_MS);
        }
    }

    /** Asks it to stop, as an operator would, and waits. */
    public function stop(float $seconds = 10): Outcome
    {
        if (!$this->hasEnded) {
            Native::library()->synapsys_run_rehearse_stop($this->run, Native::library()->SYNAPSYS_STOP_OPERATOR);
            $this->child->passOnStop();
        }
        return $this->wait($seconds);
    }

    /** Waits for its end. Throws a RuntimeException if the time passes first. */
    public function wait(float $seconds = 10): Outcome
    {
        $deadline = Clock::now() + $seconds;
        for ($this->advance(0); !$this->hasEnded; $this->advance(self::POLL_MS)) {
            if (Clock::now() > $deadline) {
                throw new \RuntimeException("the job is still running after $seconds s");
            }
        }
        ['state' => $state, 'lines' => $lines] = $this->transcript();
        $of = fn (string $stream) => array_column(array_filter($lines, fn (array $line) => $line[0] === $stream), 1);
        return new Outcome($state, $this->child->failure(), array_column($lines, 1), $of('stdout'), $of('stderr'));
    }

    private function advance(int $milliseconds): void
    {
        if ($this->hasEnded) {
            return;
        }
        $relays = $this->child->relays;
        $interests = array_filter(array_map(fn (Relay $relay) => $relay->interest(), $relays));
        $interests ? Native::poll(array_values($interests), $milliseconds) : usleep(1000 * $milliseconds);
        array_walk($relays, fn (Relay $relay) => $relay->step());
        $this->hasEnded = $this->child->reap();
    }

    /** @return array{state: string, lines: list<array{string, string}>} */
    private function transcript(): array
    {
        return json_decode(Native::text('synapsys_run_transcript', $this->run), true, flags: JSON_THROW_ON_ERROR);
    }
}

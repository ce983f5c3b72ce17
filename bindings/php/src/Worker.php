<?php

declare(strict_types=1);

namespace Synapsys;

use FFI;
use FFI\CData;

/** A program's jobs, and its heartbeat. It runs once. */
final class Worker
{
    /** PHP runs a handler after the call, so a signal just before a poll does not end it. */
    private const LONGEST_POLL_MS = 250;
    /** How long before the library's last beat the jobs that remain are killed, so that it can tell of them. */
    private const KILL_MARGIN_SECONDS = 0.15;

    private FFI $library;
    private CData $handle;
    /** @var list<\Closure(Run): mixed> */
    private array $jobs = [];
    /** @var array<string, Child> */
    private array $children = [];
    /** @var list<callable(): mixed> */
    private array $afterFork = [];
    /** @var array<int, LocalOutput> by descriptor */
    private array $outputs = [];
    private float $killAt = INF;
    private ?float $shutdownEndsAt = null;
    private bool $hasKilled = false;
    private bool $isQuitting = false;

    /**
     * @param array<string, string|int|float|bool|null> $settings by key, such as 'worker-name'
     * @throws WorkerException for a bad one
     */
    public function __construct(array $settings = [])
    {
        $this->library = Native::library();
        $this->handle = $this->library->synapsys_worker_new();
        foreach ($settings + ['framework' => 'php'] as $key => $value) {
            $text = is_bool($value) ? json_encode($value) : (string) $value;
            Native::check('synapsys_worker_set', $this->handle, (string) $key, $text);
        }
    }

    public function __destruct()
    {
        $this->library->synapsys_worker_free($this->handle);
    }

    /** @param callable(Run): mixed $job */
    public function endless(string $name, callable $job): self
    {
        return $this->register($name, $this->library->SYNAPSYS_ENDLESS, $job);
    }

    /**
     * A job that finishes. It is `failed` if a shutdown cuts it short: if it ends after the Run or an onStop
     * hook has told it of the stop, dies of that SIGTERM, or had a subprocess then. One that finishes without
     * learning of the stop is `idle`, even if the signal shortened a `sleep`.
     * @param callable(Run): mixed $job
     */
    public function progressive(string $name, callable $job): self
    {
        return $this->register($name, $this->library->SYNAPSYS_PROGRESSIVE, $job);
    }

    /**
     * Calls the hook in each run's process, before the job. It is where to open connections again.
     * If it throws, the run fails.
     */
    public function afterFork(callable $hook): self
    {
        $this->afterFork[] = $hook;
        return $this;
    }

    /**
     * Works until SIGINT, SIGTERM or requestShutdown(). Returns whether every job ended in time. The rest are
     * killed, and are `failed`. Until then both signals are the worker's, so Symfony's handleSignal() and
     * ConsoleEvents::SIGNAL, and Laravel's trap(), do not hear of them.
     * @param callable|null $onStarted is called once the worker beats or stands by
     */
    public function runForever(?callable $onStarted = null): bool
    {
        [$c, $handle] = [$this->library, $this->handle];
        $warn = static fn (string $text) => $c->synapsys_worker_log($handle, $c->SYNAPSYS_LOG_WARNING, $text);
        $this->outputs = [1 => new LocalOutput(1, $warn), 2 => new LocalOutput(2, $warn)];
        $handlers = [];
        foreach ([SIGINT, SIGTERM, SIGCHLD] as $signal) {
            $handlers[$signal] = pcntl_signal_get_handler($signal);
            pcntl_signal($signal, $signal === SIGCHLD ? fn () => null : fn () => $this->requestShutdown());
        }
        try {
            Native::check('synapsys_worker_begin_start', $this->handle);
            return $this->readEvents($onStarted) && !$this->hasKilled;
        } finally {
            $this->killChildren('killed, since its worker has ended');
            array_walk($this->outputs, fn (LocalOutput $output) => $output->finish($this->shutdownEndsAt ?? 0));
            array_walk($handlers, fn (mixed $handler, int $signal) => pcntl_signal($signal, $handler));
        }
    }

    public function requestShutdown(): void
    {
        $this->isQuitting = true;
        $this->library->synapsys_worker_request_shutdown($this->handle);
    }

    /**
     * The library's status. Each process has its `runs`, `failures` and `lastDurationMs`.
     * @return array<string, mixed>
     */
    public function status(): array
    {
        return json_decode(Native::text('synapsys_worker_status', $this->handle), true, flags: JSON_THROW_ON_ERROR);
    }

    private function register(string $name, int $type, callable $job): self
    {
        $number = $this->library->cast('void *', count($this->jobs) + 1);
        Native::check('synapsys_worker_register', $this->handle, $name, $type, null, $number);
        $this->jobs[] = $job(...);
        return $this;
    }

    private function readEvents(?callable $onStarted): bool
    {
        $c = $this->library;
        $event = $c->new('synapsys_event');
        $slot = FFI::addr($event);
        while (($result = $c->synapsys_worker_next_event($this->handle, 0, $slot)) !== $c->SYNAPSYS_CLOSED) {
            $text = FFI::string($event->text);
            if ($result === $c->SYNAPSYS_OK && $event->kind === $c->SYNAPSYS_EVENT_FINISHED) {
                return $event->level === $c->SYNAPSYS_OK;
            }
            match ($result === $c->SYNAPSYS_OK ? $event->kind : null) {
                null => $this->tendChildren(),
                $c->SYNAPSYS_EVENT_START => $this->launchAll(),
                $c->SYNAPSYS_EVENT_BEGIN => ($this->children[$text] ?? null)?->beginIfDue(),
                $c->SYNAPSYS_EVENT_STOP => ($this->children[$text] ?? null)?->passOnStop(),
                $c->SYNAPSYS_EVENT_LOG => error_log($text),
                $c->SYNAPSYS_EVENT_STARTED => $event->level === $c->SYNAPSYS_OK
                    ? $onStarted && $onStarted()
                    : $this->isQuitting || throw new WorkerException($text, $event->level),
                $c->SYNAPSYS_EVENT_SHUTDOWN => $this->beginShutdown(),
                default => null,
            };
        }
        return true;
    }

    /**
     * The beat that acknowledges starts waits for those that are reserved, but not for long after
     * the first is confirmed. So that all share it, none is confirmed until each has its process.
     */
    private function launchAll(): void
    {
        $runs = [];
        while ($run = $this->reserve()) {
            $runs[] = $run;
        }
        foreach (array_filter(array_map($this->fork(...), $runs)) as $child) {
            if ($child->confirm()) {
                $this->children[$child->name] = $child;
                $child->beginIfDue();
            }
        }
    }

    private function reserve(): ?CData
    {
        $run = $this->library->new('synapsys_run *');
        return $this->library->synapsys_worker_reserve($this->handle, null, 0, FFI::addr($run)) === 0 ? $run : null;
    }

    private function fork(CData $run): ?Child
    {
        $data = $this->library->synapsys_run_user_data($run);
        $number = $this->library->cast('uintptr_t *', FFI::addr($data))[0];
        $job = function (Run $run) use ($number): void {
            foreach ($this->afterFork as $hook) {
                $hook();
            }
            $this->jobs[$number - 1]($run);
        };
        return Child::fork($run, $job, $this->outputs);
    }

    private function tendChildren(): void
    {
        $streams = array_merge($this->outputs, ...array_column($this->children, 'relays'));
        $interests = array_filter(array_map(fn (Relay|LocalOutput $stream) => $stream->interest(), $streams));
        $interests[] = [$this->library->synapsys_worker_event_fd($this->handle), Native::POLLIN];
        $untilKill = $this->children ? max(0, $this->killAt - Clock::now()) : INF;
        Native::poll(array_values($interests), (int) ceil(min(self::LONGEST_POLL_MS, 1000 * $untilKill)));
        array_walk($streams, fn (Relay|LocalOutput $stream) => $stream->step());
        pcntl_signal_dispatch();
        if ($this->isQuitting && $this->children) {
            // A supervisor may signal the children too. Their runs must count as stopped before they are reported.
            $this->beginShutdown();
        }
        $this->children = array_filter($this->children, fn (Child $child) => !$child->reap());
        if (Clock::now() >= $this->killAt) {
            $this->killChildren('killed, since it had not ended within shutdown-timeout');
        }
    }

    private function beginShutdown(): void
    {
        if ($this->shutdownEndsAt !== null) {
            return;
        }
        $budget = (int) Native::text('synapsys_worker_get', $this->handle, 'shutdown-timeout') / 1000;
        // The library keeps the last quarter, 1 s at most, for its last beat.
        $forRuns = $budget - min($budget / 4, 1);
        $this->killAt = Clock::now() + $forRuns - min($forRuns / 3, self::KILL_MARGIN_SECONDS);
        $this->shutdownEndsAt = Clock::now() + $budget;
        $this->library->synapsys_worker_begin_shutdown($this->handle, $this->library->SYNAPSYS_CONFIGURED_TIMEOUT);
    }

    private function killChildren(string $reason): void
    {
        $this->hasKilled = $this->hasKilled || $this->children;
        array_walk($this->children, fn (Child $child) => $child->kill($reason));
        array_walk($this->children, fn (Child $child) => $child->reap(0));
        $this->children = [];
    }
}

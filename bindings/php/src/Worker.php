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

    private FFI $library;
    private CData $handle;
    /** @var list<\Closure(Run): mixed> */
    private array $jobs = [];
    /** @var array<string, Child> */
    private array $children = [];
    /** @var list<Relay> */
    private array $relays = [];
    private bool $isQuitting = false;

    /** @param array<string, string|int|float|bool|null> $settings by key, such as 'worker-name' */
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

    /** @param callable(Run): mixed $job */
    public function progressive(string $name, callable $job): self
    {
        return $this->register($name, $this->library->SYNAPSYS_PROGRESSIVE, $job);
    }

    /** Works until SIGINT, SIGTERM or requestShutdown(). Returns whether every job ended in time. */
    public function runForever(?callable $onStarted = null): bool
    {
        $handlers = [];
        foreach ([SIGINT, SIGTERM, SIGCHLD] as $signal) {
            $handlers[$signal] = pcntl_signal_get_handler($signal);
            pcntl_signal($signal, $signal === SIGCHLD ? fn () => null : fn () => $this->requestShutdown());
        }
        try {
            Native::check('synapsys_worker_begin_start', $this->handle);
            return $this->readEvents($onStarted);
        } finally {
            array_walk($this->children, fn (Child $child) => $child->kill());
            array_walk($this->relays, fn (Relay $relay) => $relay->step());
            $this->children = $this->relays = [];
            array_walk($handlers, fn (mixed $handler, int $signal) => pcntl_signal($signal, $handler));
        }
    }

    public function requestShutdown(): void
    {
        $this->isQuitting = true;
        $this->library->synapsys_worker_request_shutdown($this->handle);
    }

    /** @return array<string, mixed> */
    public function status(): array
    {
        for ($size = 4096;; $size = 2 * $length) {
            $json = $this->library->new("char[$size]");
            $length = $this->library->synapsys_worker_status($this->handle, $json, $size);
            if ($length < 0) {
                throw new WorkerException($this->library->synapsys_result_text($length), $length);
            } elseif ($length < $size) {
                return json_decode(FFI::string($json), true, flags: JSON_THROW_ON_ERROR);
            }
        }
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
                $c->SYNAPSYS_EVENT_SHUTDOWN
                    => $c->synapsys_worker_begin_shutdown($this->handle, $c->SYNAPSYS_CONFIGURED_TIMEOUT),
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
                array_push($this->relays, ...$child->relays);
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
        return Child::fork($run, $this->jobs[$number - 1]);
    }

    private function tendChildren(): void
    {
        $this->relays = array_values(array_filter($this->relays, fn (Relay $relay) => $relay->interest()));
        $interests = array_map(fn (Relay $relay) => $relay->interest(), $this->relays);
        $interests[] = [$this->library->synapsys_worker_event_fd($this->handle), Native::POLLIN];
        Native::poll($interests, self::LONGEST_POLL_MS);
        array_walk($this->relays, fn (Relay $relay) => $relay->step());
        pcntl_signal_dispatch();
        if ($this->isQuitting && $this->children) {
            // A supervisor may signal the children too. Their runs must count as stopped before they are reported.
            $this->library->synapsys_worker_begin_shutdown($this->handle, $this->library->SYNAPSYS_CONFIGURED_TIMEOUT);
        }
        $this->children = array_filter($this->children, fn (Child $child) => !$child->reap());
    }
}

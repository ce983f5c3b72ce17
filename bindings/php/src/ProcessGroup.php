<?php

declare(strict_types=1);

namespace Synapsys;

/** @internal A run's process, and those that it starts. */
final class ProcessGroup
{
    private const PR_SET_PDEATHSIG = 1;
    private const F_SETFL = 4;
    private const F_SETOWN = 8;
    private const F_SETSIG = 10;
    private const O_ASYNC = 0o20000;

    /**
     * In the worker: has the kernel kill the group when the worker ends.
     * @param array{int, int} $killPipe both ends of a pipe that only the worker keeps, and never writes to
     */
    public function __construct(public readonly int $leader, private array $killPipe)
    {
        // Whichever end closes first, the other sends the signal.
        foreach ($killPipe as $end) {
            Native::libc()->fcntl($end, self::F_SETOWN, -$leader);
            Native::libc()->fcntl($end, self::F_SETSIG, SIGKILL);
            Native::libc()->fcntl($end, self::F_SETFL, self::O_ASYNC);
        }
    }

    /** In the child: begins the group. */
    public static function lead(int $worker): void
    {
        $libc = Native::libc();
        // In a session of its own it gets no Ctrl-C, and is not suspended for touching the terminal.
        posix_setsid();
        // Another fork of the worker may hold the pipe for longer. Only the job's subprocesses wait for that.
        $libc->prctl(self::PR_SET_PDEATHSIG, SIGKILL);
        if (posix_getppid() !== $worker) {
            $libc->_exit(1);
        }
    }

    /** Lets what the job has left in the background live on. */
    public function release(): void
    {
        foreach ($this->killPipe as $end) {
            Native::libc()->fcntl($end, self::F_SETFL, 0);
        }
        Native::close(...$this->killPipe);
    }

    public function signal(int $signal): void
    {
        // The leader may not have begun its group yet.
        posix_kill(-$this->leader, $signal) || posix_kill($this->leader, $signal);
        $this->signalOtherGroups($signal);
    }

    /** For after the leader has been reaped, when its id alone may be another process's. */
    public function killRest(): void
    {
        posix_kill(-$this->leader, SIGKILL);
        $this->signalOtherGroups(SIGKILL);
    }

    public function hasSubprocess(): bool
    {
        $path = "/proc/$this->leader/task/$this->leader/children";
        return (bool) Warnings::ignore(fn () => file_get_contents($path));
    }

    /** A command such as `timeout` leaves the group, but stays in the session. */
    private function signalOtherGroups(int $signal): void
    {
        foreach (array_filter(array_map(intval(...), Warnings::ignore(fn () => scandir('/proc')) ?: [])) as $pid) {
            if (posix_getsid($pid) === $this->leader && posix_getpgid($pid) !== $this->leader) {
                posix_kill($pid, $signal);
            }
        }
    }
}

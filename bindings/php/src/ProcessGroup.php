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

    public function __construct(public readonly int $leader)
    {
    }

    /**
     * In the child: begins a group, which the kernel kills when the worker ends.
     * @param int $pipe the writing end of a pipe that only the worker has open to read
     */
    public static function lead(int $pipe, int $worker): void
    {
        $libc = Native::libc();
        // In a session of its own it gets no Ctrl-C, and is not suspended for touching the terminal.
        posix_setsid();
        $libc->fcntl($pipe, self::F_SETOWN, -posix_getpid());
        $libc->fcntl($pipe, self::F_SETSIG, SIGKILL);
        $libc->fcntl($pipe, self::F_SETFL, self::O_ASYNC);
        // Another fork of the worker may hold the pipe for longer. A SIGKILL here would close our
        // end of it too early, and spare the rest of the group.
        $libc->prctl(self::PR_SET_PDEATHSIG, SIGSTOP);
        if (posix_getppid() !== $worker) {
            $libc->_exit(1);
        }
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

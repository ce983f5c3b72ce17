<?php

declare(strict_types=1);

namespace Synapsys;

/** @internal Keeps what a child does to its descriptors from reaching the worker's. */
final class InheritedDescriptors
{
    private const STREAM_OF_URI = [
        'php://stdout' => 1, 'php://fd/1' => 1, '/dev/stdout' => 1, '/dev/fd/1' => 1, '/proc/self/fd/1' => 1,
        'php://stderr' => 2, 'php://fd/2' => 2, '/dev/stderr' => 2, '/dev/fd/2' => 2, '/proc/self/fd/2' => 2,
    ];
    private const F_GETFD = 1;
    private const F_GETFL = 3;
    private const O_ACCMODE = 3;
    private const O_RDONLY = 0;
    private const O_RDWR = 2;
    private const O_APPEND = 0o2000;
    private const AF_UNIX = 1;
    private const SOCK_STREAM = 1;
    private const SOCK_DGRAM = 2;
    private const SOL_SOCKET = 1;
    private const SO_TYPE = 3;
    private const SO_ACCEPTCONN = 30;

    /** @param array<int, int> $positions by descriptor, and negative for one that has none */
    private function __construct(private array $positions)
    {
    }

    /** Comes before the fork, since the worker may move a position afterwards. */
    public static function list(): self
    {
        $positions = [];
        foreach (Warnings::ignore(fn () => scandir('/proc/self/fd')) ?: [] as $name) {
            if ((int) $name > 2) {
                $positions[(int) $name] = Native::libc()->lseek((int) $name, 0, SEEK_CUR);
            }
        }
        return new self($positions);
    }

    public static function isSocket(int $descriptor): bool
    {
        return self::socketOption($descriptor, self::SO_TYPE) !== null;
    }

    /** In the child. `$stdout` and `$stderr` are the pipes that its output goes to. */
    public function separate(int $stdout, int $stderr): void
    {
        $this->redirectOutput([1 => $stdout, 2 => $stderr]);
        $outputs = [self::identify(1), self::identify(2)];
        foreach ($this->positions as $descriptor => $position) {
            if (in_array(self::identify($descriptor), $outputs, true)) {
                continue;
            }
            if (self::isConnection($descriptor)) {
                self::disconnect($descriptor);
            } elseif ($position >= 0 && is_file("/proc/self/fd/$descriptor")) {
                self::reopen($descriptor, $position);
            }
        }
        clearstatcache(true);
    }

    /**
     * A stream such as php://stderr has a descriptor of its own, and PHP does not tell which. So each
     * that could be it is pointed at a pipe, to see which stream follows.
     * @param array<int, int> $pipes by the descriptor that each replaces
     */
    private function redirectOutput(array $pipes): void
    {
        $libc = Native::libc();
        $streams = [];
        foreach (get_resources('stream') as $stream) {
            $uri = Warnings::ignore(fn () => stream_get_meta_data($stream))['uri'] ?? '';
            $number = self::STREAM_OF_URI[strtolower($uri)] ?? null;
            if ($number !== null) {
                $streams[] = [$stream, $number];
            }
        }
        $outputs = [self::identify(1), self::identify(2)];
        foreach (array_keys($this->positions) as $descriptor) {
            $before = self::identify($descriptor);
            if ($before === null || !in_array($before, $outputs, true) || ($saved = $libc->dup($descriptor)) < 0) {
                continue;
            }
            $unmoved = array_filter($streams, fn (array $entry) => self::identify($entry[0]) === $before);
            self::replace($descriptor, $pipes[1]);
            $moved = array_filter($unmoved, fn (array $entry) => self::identify($entry[0]) !== $before);
            self::replace($descriptor, $moved ? $pipes[reset($moved)[1]] : $saved);
            Native::close($saved);
        }
        $libc->dup2($pipes[1], 1);
        $libc->dup2($pipes[2], 2);
    }

    /** @param int|resource $file */
    private static function identify(mixed $file): ?string
    {
        clearstatcache();
        $status = Warnings::ignore(fn () => is_int($file) ? stat("/proc/self/fd/$file") : fstat($file));
        return $status ? "{$status['dev']}:{$status['ino']}" : null;
    }

    /** A listener and a datagram socket, such as syslog's, hold no conversation, and are safe to share. */
    private static function isConnection(int $descriptor): bool
    {
        return !in_array(self::socketOption($descriptor, self::SO_TYPE), [null, self::SOCK_DGRAM], true)
            && !self::socketOption($descriptor, self::SO_ACCEPTCONN);
    }

    private static function socketOption(int $descriptor, int $option): ?int
    {
        [$value, $size] = [Native::libc()->new('int[1]'), Native::libc()->new('unsigned[1]')];
        $size[0] = \FFI::sizeof($value);
        $result = Native::libc()->getsockopt($descriptor, self::SOL_SOCKET, $option, $value, $size);
        return $result === 0 ? $value[0] : null;
    }

    /** Its owner finds a connection that the peer has closed, which is what makes a client reconnect. */
    private static function disconnect(int $descriptor): void
    {
        $ends = Native::libc()->new('int[2]');
        if (Native::libc()->socketpair(self::AF_UNIX, self::SOCK_STREAM, 0, $ends) !== 0) {
            throw new \RuntimeException("no socket was to be had in place of the worker's connection");
        }
        self::replace($descriptor, $ends[0]);
        Native::close($ends[0], $ends[1]);
    }

    private static function reopen(int $descriptor, int $position): void
    {
        $libc = Native::libc();
        $flags = $libc->fcntl($descriptor, self::F_GETFL);
        if (($flags & self::O_ACCMODE) === self::O_RDONLY) {
            $own = $libc->open("/proc/self/fd/$descriptor", self::O_RDONLY);
        } elseif (($flags & (self::O_ACCMODE | self::O_APPEND)) === self::O_RDWR && self::isScratch($descriptor)) {
            $own = self::copy($descriptor);
        } else {
            return; // With a position each, writers would overwrite one another, and not hold the worker's lock.
        }
        // A program that has dropped its privileges may be unable to open it again, and then shares it.
        if ($own >= 0) {
            $libc->lseek($own, $position, SEEK_SET);
            self::replace($descriptor, $own);
            Native::close($own);
        }
    }

    /** A file from tempnam() can have the same name as PHP's own, but those are always opened as 'r+b'. */
    private static function isScratch(int $descriptor): bool
    {
        $path = readlink("/proc/self/fd/$descriptor");
        $hasScratchName = preg_match('~^(.*)/php[[:alnum:]]{6,}( \(deleted\))?$~', $path, $match);
        if (!$hasScratchName || $match[1] !== realpath(sys_get_temp_dir())) {
            return false;
        }
        foreach (get_resources('stream') as $stream) {
            $about = Warnings::ignore(fn () => stream_get_meta_data($stream));
            $isOpenedByName = ($about['wrapper_type'] ?? '') === 'plainfile' && $about['mode'] !== 'r+b';
            $canUpdate = str_contains($about['mode'] ?? '', '+');
            if ($isOpenedByName && $canUpdate && self::identify($stream) === self::identify($descriptor)) {
                return false;
            }
        }
        return true;
    }

    /** PHP unpacks a phar's entries into a temporary file, at offsets that each process keeps for itself. */
    private static function copy(int $descriptor): int
    {
        $libc = Native::libc();
        $path = tempnam(sys_get_temp_dir(), 'php');
        $copy = $libc->open($path, self::O_RDWR);
        unlink($path);
        $offset = $libc->new('long[1]');
        do {
            $sent = $libc->sendfile($copy, $descriptor, $offset, 1 << 30);
        } while ($sent > 0);
        return $sent === 0 ? $copy : throw new \RuntimeException("a temporary file of the worker could not be copied");
    }

    private static function replace(int $descriptor, int $replacement): void
    {
        $closesOnExec = Native::libc()->fcntl($descriptor, self::F_GETFD) & 1;
        Native::libc()->dup3($replacement, $descriptor, $closesOnExec ? Native::CLOEXEC : 0);
    }
}

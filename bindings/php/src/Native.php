<?php

declare(strict_types=1);

namespace Synapsys;

use FFI;
use FFI\CData;

/** @internal The library, and the calls of libc that PHP does not offer. */
final class Native
{
    public const POLLIN = 1;
    public const POLLOUT = 4;
    public const CLOEXEC = 0o2000000;
    private const AF_UNIX = 1;
    private const SOCK_STREAM = 1;
    private const PROT_READ_WRITE = 0x3;
    private const MAP_SHARED_ANONYMOUS = 0x21;

    /** @var array<int, int> the open ends of every pipe from pipes() */
    private static array $pipeEnds = [];

    public static function library(): FFI
    {
        static $ffi;
        return $ffi ??= FFI::cdef(file_get_contents(__DIR__ . '/synapsys_ffi.h'), self::libraryFile());
    }

    /** A release's package has the library inside. Otherwise it is the system's. */
    private static function libraryFile(): string
    {
        $bundled = __DIR__ . '/libsynapsys.so';
        $installed = PHP_OS_FAMILY === 'Darwin' ? 'libsynapsys.1.dylib' : 'libsynapsys.so.1';
        return is_file($bundled) ? $bundled : $installed;
    }

    public static function libc(): FFI
    {
        static $ffi;
        return $ffi ??= FFI::cdef('
            struct pollfd { int fd; short events; short revents; };
            int poll(struct pollfd *, unsigned long, int);
            int pipe2(int *, int);
            int dup(int);
            int dup2(int, int);
            int dup3(int, int, int);
            int open(const char *, int, ...);
            int fcntl(int, int, ...);
            long lseek(int, long, int);
            ssize_t sendfile(int, int, long *, size_t);
            int socketpair(int, int, int, int *);
            int getsockopt(int, int, int, int *, unsigned *);
            int close(int);
            ssize_t read(int, char *, size_t);
            ssize_t write(int, const char *, size_t);
            intptr_t mmap(void *, size_t, int, int, int, long);
            int munmap(void *, size_t);
            int prctl(int, ...);
            void _exit(int);
        ');
    }

    /** Calls a function whose last argument is a synapsys_error. */
    public static function check(string $function, mixed ...$arguments): void
    {
        foreach ($arguments as $argument) {
            if (is_string($argument) && str_contains($argument, "\0")) {
                throw new \ValueError('names and settings must not contain null bytes');
            }
        }
        $error = self::library()->new('synapsys_error');
        $result = self::library()->$function(...[...$arguments, FFI::addr($error)]);
        if ($result !== 0) {
            throw new WorkerException(FFI::string($error->message), $result);
        }
    }

    /** Calls a function that fills a buffer as snprintf does, given as its last two arguments. */
    public static function text(string $function, mixed ...$arguments): string
    {
        for ($size = 4096;; $size = 2 * $length) {
            $buffer = self::library()->new("char[$size]");
            $length = self::library()->$function(...[...$arguments, $buffer, $size]);
            if ($length < 0) {
                throw new WorkerException(self::library()->synapsys_result_text($length), $length);
            } elseif ($length < $size) {
                return FFI::string($buffer, $length);
            }
        }
    }

    /**
     * Returns whether any is ready. A signal ends the wait.
     * @param list<array{int, int}> $interests descriptors, each with its events
     */
    public static function poll(array $interests, int $milliseconds): bool
    {
        $entries = self::libc()->new('struct pollfd[' . count($interests) . ']');
        foreach ($interests as $index => [$descriptor, $events]) {
            $entries[$index]->fd = $descriptor;
            $entries[$index]->events = $events;
        }
        return self::libc()->poll($entries, count($interests), $milliseconds) > 0;
    }

    /** Returns what is there without waiting, or null at the end. */
    public static function read(int $descriptor): ?string
    {
        static $buffer;
        if (!self::poll([[$descriptor, self::POLLIN]], 0)) {
            return '';
        }
        $buffer ??= self::libc()->new('char[65536]');
        $length = self::libc()->read($descriptor, $buffer, count($buffer));
        return $length > 0 ? FFI::string($buffer, $length) : null;
    }

    /**
     * @param list<bool> $areSockets for each pipe, whether it is to be a pair of sockets
     * @return list<array{int, int}>|null the reading and the writing end of each
     */
    public static function pipes(array $areSockets): ?array
    {
        $ends = self::libc()->new('int[2]');
        for ($pipes = []; count($pipes) < count($areSockets); $pipes[] = [$ends[0], $ends[1]]) {
            $result = $areSockets[count($pipes)]
                ? self::libc()->socketpair(self::AF_UNIX, self::SOCK_STREAM | self::CLOEXEC, 0, $ends)
                : self::libc()->pipe2($ends, self::CLOEXEC);
            if ($result !== 0) {
                self::close(...array_merge(...$pipes));
                return null;
            }
            self::$pipeEnds += [$ends[0] => $ends[0], $ends[1] => $ends[1]];
        }
        return $pipes;
    }

    /** For a child, which would otherwise hold the pipes of every other run open. */
    public static function closePipesExcept(int ...$kept): void
    {
        self::close(...array_diff(self::$pipeEnds, $kept));
    }

    /** Points to a byte, 0 at first, that later forks share. It takes no descriptor. */
    public static function shareByte(): ?CData
    {
        $address = self::libc()->mmap(null, 1, self::PROT_READ_WRITE, self::MAP_SHARED_ANONYMOUS, -1, 0);
        return $address === -1 ? null : self::libc()->cast('uint8_t *', $address);
    }

    public static function freeByte(?CData $byte): void
    {
        if ($byte !== null) {
            self::libc()->munmap($byte, 1);
        }
    }

    public static function close(int ...$descriptors): void
    {
        foreach ($descriptors as $descriptor) {
            self::libc()->close($descriptor);
            unset(self::$pipeEnds[$descriptor]);
        }
    }
}

<?php

declare(strict_types=1);

namespace Synapsys\Monolog;

use Monolog\Formatter\FormatterInterface;
use Monolog\Handler\FormattableHandlerInterface;

/**
 * Prints what a Monolog handler writes: after its level, its processors and its own formatter.
 *
 * Lines that a BufferHandler holds arrive when the job ends, so give an endless job a handler that does not buffer.
 * A Laravel stack with `ignore_exceptions` hides its handlers: attach to `Log::channel('single')->getHandlers()[0]`.
 */
final class EchoFormatter implements FormatterInterface
{
    private function __construct(private FormatterInterface $formatter)
    {
    }

    public static function attach(FormattableHandlerInterface $handler): void
    {
        $handler->setFormatter(new self($handler->getFormatter()));
    }

    /** A record is an array in Monolog 2, and an object in Monolog 3. */
    public function format(mixed $record): mixed
    {
        return self::print($this->formatter->format($record));
    }

    public function formatBatch(array $records): mixed
    {
        return self::print($this->formatter->formatBatch($records));
    }

    private static function print(mixed $formatted): mixed
    {
        fwrite(STDOUT, rtrim(print_r($formatted, true), "\n") . "\n");
        return $formatted;
    }
}

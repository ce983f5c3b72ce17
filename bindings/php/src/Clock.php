<?php

declare(strict_types=1);

namespace Synapsys;

/** @internal */
final class Clock
{
    /** Seconds, which never go back. */
    public static function now(): float
    {
        return hrtime(true) / 1e9;
    }
}

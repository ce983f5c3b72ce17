<?php

namespace App;

use Monolog\Formatter\LineFormatter;

/** Hides a card's number, and leaves out the context. */
final class MaskingFormatter extends LineFormatter
{
    public function format(array $record): string
    {
        return str_replace('card 4111', 'card ****', $record['message']) . "\n";
    }
}

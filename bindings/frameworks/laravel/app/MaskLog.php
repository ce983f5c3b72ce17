<?php

namespace App;

use Illuminate\Log\Logger;
use Monolog\Formatter\LineFormatter;

/** Hides a card in a handler's processor, and the context in its formatter. */
final class MaskLog
{
    public function __invoke(Logger $logger): void
    {
        $mask = fn (array $record) => ['message' => str_replace('4111', '****', $record['message'])] + $record;
        $logger->getHandlers()[0]->pushProcessor($mask)->setFormatter(new LineFormatter("%message%\n"));
    }
}

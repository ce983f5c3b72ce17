<?php

declare(strict_types=1);

namespace Synapsys;

/** What Core would know of a run that has ended. */
final class Outcome
{
    /**
     * @param 'idle'|'failed' $state
     * @param string|null $error what made it fail, as text
     * @param list<string> $output every line
     * @param list<string> $stdout
     * @param list<string> $stderr
     */
    public function __construct(
        public readonly string $state,
        public readonly ?string $error,
        public readonly array $output,
        public readonly array $stdout,
        public readonly array $stderr,
    ) {
    }
}

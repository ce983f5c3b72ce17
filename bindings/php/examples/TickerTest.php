<?php

namespace App\Tests;

use PHPUnit\Framework\TestCase;
use Synapsys\Run;
use Synapsys\Testing;

final class TickerTest extends TestCase
{
    public function testItTicksUntilItIsStopped(): void
    {
        $job = Testing::start(function (Run $run): void {
            while (!$run->waitStop(0.01)) {
                echo "tick\n";
            }
        });
        $job->waitForOutput('tick');
        $this->assertSame('idle', $job->stop()->state);
    }

    public function testItFails(): void
    {
        $outcome = Testing::run(fn () => throw new \LogicException('no pages'));
        $this->assertSame('failed', $outcome->state);
        $this->assertStringContainsString('no pages', $outcome->error);
    }
}

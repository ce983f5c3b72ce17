<?php

declare(strict_types=1);

namespace Synapsys;

/** A refusal by the library. Its code is the C API's result. */
final class WorkerException extends \RuntimeException
{
}

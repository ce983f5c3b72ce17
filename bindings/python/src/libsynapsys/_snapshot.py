"""Apart, since `dataclasses` is slow to import."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class RegisteredProcess:
    """A snapshot of one process."""

    name: str
    type: str
    current_state: str
    ack_token: int
    run_id: int | None

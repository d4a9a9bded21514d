"""What happens in a call, told as it happens."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Event:
    call_id: str
    type: str
    at_ms: int | None
    """On the recording's timeline; None after the call."""
    facts: dict[str, Any] = field(default_factory=dict)

    def as_json(self) -> dict[str, Any]:
        return {"type": self.type, "at_ms": self.at_ms} | self.facts


OnEvent = Callable[[Event], None]

"""What happens in a call or a run, told as it happens. docs/runs.md lists the types."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from linesim.record.call import CallSummary

_TURN_FACTS = {"speaker", "step", "kind", "start_ms", "end_ms", "text", "heard", "reference", "latency_ms"}
_CHECK_FACTS = {"judge", "step", "verdict", "reason", "decides"}
_LONGEST_REASON = 300


@dataclass(frozen=True)
class Event:
    call_id: str
    """Empty for an event of the run itself."""
    type: str
    at_ms: int | None
    """On the recording's timeline; None outside the call."""
    facts: dict[str, Any] = field(default_factory=dict)

    def as_json(self) -> dict[str, Any]:
        return {"type": self.type, "at_ms": self.at_ms} | self.facts

    def as_line(self) -> dict[str, Any]:
        """For a stream that holds many calls."""
        return {"call": self.call_id or None} | self.as_json()

    @classmethod
    def from_line(cls, line: dict[str, Any], call_id: str = "") -> "Event":
        facts = {name: value for name, value in line.items() if name not in ("call", "type", "at_ms")}
        return cls(line.get("call") or call_id, line["type"], line.get("at_ms"), facts)


OnEvent = Callable[[Event], None]


def planned(call: CallSummary) -> Event:
    return Event(call.id, "planned", None, _identity(call))


def transcribed(call: CallSummary) -> Event:
    return Event(
        call.id, "transcribed", None, {"turns": [turn.model_dump(include=_TURN_FACTS) for turn in call.turns]}
    )


def judged(call: CallSummary) -> Event:
    deciding = (check for check in call.checks if check.decides and check.verdict == call.verdict != "held")
    facts = {
        "verdict": call.verdict,
        "reason": next((_shortened(check.reason) for check in deciding), None),
        "latency_ms": call.timing.latency_worst_ms,
        "packets": call.line.delivered.packets,
        "packets_lost": call.line.delivered.packets_lost,
        "duration_ms": call.duration_ms,
        "recording": call.recording,
        "checks": [check.model_dump(include=_CHECK_FACTS) for check in call.checks],
    }
    return Event(call.id, "judged", None, _identity(call) | facts)


def _identity(call: CallSummary) -> dict[str, Any]:
    return {"line": call.line.label} | call.model_dump(include={"name", "agent", "mode", "seed", "iteration"})


def _shortened(reason: str) -> str:
    return reason if len(reason) <= _LONGEST_REASON else f"{reason[:_LONGEST_REASON]}..."

"""What a soak knows of a call beside its summary."""

from collections.abc import Sequence
from dataclasses import dataclass

from linesim.judges.budgets import timed
from linesim.record.call import CallRecord, Turn


@dataclass(frozen=True)
class Moment:
    """When a call was dialled, and how many were up during it, on average and with itself."""

    at_s: float
    at_once: int | None
    latencies_ms: Sequence[int] = ()
    """Less those that were taken while our own clock was late."""


def sound_latencies_ms(record: CallRecord) -> list[int]:
    def is_sound(reply: Turn, latency_ms: int) -> bool:
        from_ms = (record.prompt_of(reply) or reply).end_ms
        return timed(record, reply.step, from_ms, from_ms + latency_ms, "").value is not None

    return [ms for turn in record.turns if (ms := turn.latency_ms) is not None and is_sound(turn, ms)]

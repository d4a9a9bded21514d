"""The events of a call or a run, and the facts that each type of event carries.

`EVENT_TYPES` lists every type. The docstring of a type's class is its entry in the reference.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, TypedDict, TypeVar, cast

from linesim.record.call import CallSummary, CaseKey, Verdict
from linesim.record.turn import Party

Facts = TypeVar("Facts")
_MAX_REASON_LENGTH = 300


@dataclass(frozen=True)
class Event:
    """One thing that happened in a call or a run."""

    call_id: str
    """It is empty for an event of the run itself."""
    type: str
    at_ms: int | None
    """The time on the recording's timeline, or None outside the call."""
    facts: dict[str, Any] = field(default_factory=dict)

    def facts_as(self, model: Callable[..., Facts]) -> Facts:
        """Return the facts, typed as the class that `EVENT_TYPES` gives for this type. Nothing is validated."""
        return cast(Facts, self.facts)

    def as_json(self) -> dict[str, Any]:
        return {"type": self.type, "at_ms": self.at_ms} | self.facts

    def as_line(self) -> dict[str, Any]:
        """Return the JSON with the call's id, for a stream that holds many calls."""
        return {"call": self.call_id or None} | self.as_json()

    @classmethod
    def from_line(cls, line: dict[str, Any], call_id: str = "") -> "Event":
        facts = {name: value for name, value in line.items() if name not in ("call", "type", "at_ms")}
        return cls(line.get("call") or call_id, line["type"], line.get("at_ms"), facts)


OnEvent = Callable[[Event], None]


class PlannedFacts(TypedDict):
    """The call is about to start. This is its first event.

    `attempt` counts from 1 with `--retries`, and `retry_of` is then the id of the first attempt. `quarantine` is the
    reason for which the golden is quarantined.
    """

    name: str
    agent: str
    line: str
    caller_voice: str | None
    pace: float | None
    mode: Literal["spoken", "written"]
    seed: int
    iteration: int
    attempt: int | None
    retry_of: str | None
    quarantine: str | None


class ClaimedFacts(TypedDict):
    """A worker of the cluster took the call."""

    worker: str


class ProgressFacts(TypedDict):
    """The call reached the signalling or media state that the type names."""


class RedirectedFacts(TypedDict):
    """The SIP server redirected the call to another address."""

    to: str


class RequestDeclinedFacts(TypedDict):
    """The agent sent a SIP request that linesim declined."""

    method: str


class AnsweredFacts(TypedDict):
    """The agent answered."""

    codec: str


class CallerSpeaksFacts(TypedDict):
    """The caller started a turn, which is due to end at `end_ms`."""

    step: int
    action: str
    text: str | None
    start_ms: int
    end_ms: int


class AgentSpokeFacts(TypedDict):
    """The agent finished a stretch of speech. It is `abrupt` if it broke off at full volume."""

    start_ms: int
    end_ms: int
    abrupt: bool


class LevelsFacts(TypedDict):
    """Each side's level in dBov for every `step_ms` from `start_ms`, sent every second or two.

    `lost_ms` has the times of the packets lost since the last such event. The counts are for the call so far.
    """

    start_ms: int
    step_ms: int
    caller: list[int]
    agent: list[int]
    lost_ms: list[int]
    packets: int
    packets_lost: int


class LineFacts(TypedDict):
    """One line of a persona's conversation. `who` is `caller`, `agent` or `heard as`."""

    who: str
    text: str


class DigitFacts(TypedDict):
    """The agent pressed a key."""

    digit: str


class TraceFacts(TypedDict):
    """A signalling message was sent or received. Only a run with `--trace` has these."""

    direction: str
    text: str


class WarningFacts(TypedDict):
    """Something went wrong that did not stop the call."""

    text: str


class OverloadedFacts(TypedDict):
    """linesim's own media clock ran late."""

    late_ms: int


class EndedFacts(TypedDict):
    """The call ended. `by` is null if it was never answered, or if the connection was lost."""

    by: Party | None
    reason: str | None


class TurnFacts(TypedDict):
    """One turn of a transcript, with the same keys as in call.json."""

    speaker: Party
    step: int
    kind: str | None
    start_ms: int
    end_ms: int
    text: str | None
    heard: str | None
    reference: str | None
    latency_ms: int | None


class TranscribedFacts(TypedDict):
    """The call's transcript is ready."""

    turns: list[TurnFacts]


class CheckFacts(TypedDict):
    """One check of a call, with the same keys as in call.json."""

    judge: str
    step: int | None
    written_as: str | None
    verdict: Verdict
    reason: str
    decides: bool


class JudgedFacts(PlannedFacts):
    """The call has its verdict. This is its last event. `latency_ms` is that of its slowest reply.

    It is `flaky` if it held after an earlier attempt had failed.
    """

    verdict: Verdict
    flaky: bool
    reason: str | None
    latency_ms: int | None
    packets: int | None
    packets_lost: int | None
    duration_ms: int | None
    recording: str | None
    checks: list[CheckFacts]


class RunStartedFacts(TypedDict):
    """The run started. `calls` is the number of planned calls, if that is known."""

    id: str
    label: str | None
    kind: str
    calls: int | None


class SoakFacts(TypedDict):
    """A soak's totals so far. `low` and `high` are the 95% interval of its failure `rate`."""

    held: int
    broken: int
    not_judged: int
    unlistened: int
    placed: int
    live: int
    cap: int
    elapsed_s: float
    duration_s: float | None
    missed: int
    waited_for_judging_s: float
    rate: float | None
    low: float | None
    high: float | None


class RunEndedFacts(TypedDict):
    """The run ended. `flaky` and `quarantined` count its results of those kinds."""

    verdict: Verdict
    interrupted: bool
    flaky: int
    quarantined: int


class QueuedFacts(TypedDict):
    """The run is waiting behind `ahead` other runs, running or queued. Only the daemon sends this."""

    ahead: int


class NoticeFacts(TypedDict):
    """A line that the command would print before the first call. Only the daemon sends this."""

    label: str
    text: str


class CellsFacts(TypedDict):
    """The run's folder, and its plan as `[name, agent, line, calls]` rows. Only the daemon sends this.

    `callers` has the `[voice, pace]` of each row. The voice is empty unless the run names several.
    """

    cells: list[list[str | int]]
    callers: list[list[str | float]]
    folder: str


EVENT_TYPES: dict[str, type] = {
    "planned": PlannedFacts,
    "claimed": ClaimedFacts,
    **dict.fromkeys(("dialling", "ringing", "early_media", "first_media", "held", "resumed"), ProgressFacts),
    "redirected": RedirectedFacts,
    "request_declined": RequestDeclinedFacts,
    "answered": AnsweredFacts,
    "caller_speaks": CallerSpeaksFacts,
    "agent_spoke": AgentSpokeFacts,
    "levels": LevelsFacts,
    "line": LineFacts,
    "digit": DigitFacts,
    "trace": TraceFacts,
    "warning": WarningFacts,
    "overloaded": OverloadedFacts,
    "ended": EndedFacts,
    "transcribed": TranscribedFacts,
    "judged": JudgedFacts,
    "run_started": RunStartedFacts,
    "soak": SoakFacts,
    "run_ended": RunEndedFacts,
    "queued": QueuedFacts,
    "notice": NoticeFacts,
    "cells": CellsFacts,
}


def cells(keys: Iterable[CaseKey]) -> Event:
    """`keys` has one key for each planned call. The runner adds the folder, which must not be redacted."""
    counts = Counter(keys)
    rows = [[key.scenario, key.agent, key.line, calls] for key, calls in counts.items()]
    callers = [[key.voice, key.pace] for key in counts]
    return Event("", "cells", None, {"cells": rows, "callers": callers})


def planned_keys(event: Event) -> list[CaseKey]:
    """Return a key for each call that a `cells` event plans."""
    rows = event.facts["cells"]
    callers = event.facts.get("callers") or [()] * len(rows)
    return [
        CaseKey(*row[:3], *caller) for row, caller in zip(rows, callers, strict=True) for _ in range(row[3])
    ]


def planned(call: CallSummary) -> Event:
    facts = call.model_dump(include=set(PlannedFacts.__annotations__) - {"line"})
    return Event(call.id, "planned", None, {"line": call.line.label} | facts)


def transcribed(call: CallSummary) -> Event:
    turns = [turn.model_dump(include=set(TurnFacts.__annotations__)) for turn in call.turns]
    return Event(call.id, "transcribed", None, {"turns": turns})


def judged(call: CallSummary) -> Event:
    deciding = (check for check in call.checks if check.decides and check.verdict == call.verdict != "held")
    facts = {
        "verdict": call.verdict,
        "flaky": call.flaky,
        "reason": next((_shortened(check.reason) for check in deciding), None),
        "latency_ms": call.timing.latency_worst_ms,
        "packets": call.line.delivered.packets,
        "packets_lost": call.line.delivered.packets_lost,
        "duration_ms": call.duration_ms,
        "recording": call.recording,
        "checks": [check.model_dump(include=set(CheckFacts.__annotations__)) for check in call.checks],
    }
    return Event(call.id, "judged", None, planned(call).facts | facts)


def _shortened(reason: str) -> str:
    return reason if len(reason) <= _MAX_REASON_LENGTH else f"{reason[:_MAX_REASON_LENGTH]}..."

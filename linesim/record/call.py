"""The call record. Times are milliseconds from the start of the recording; what was not measured is None."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, field_serializer

from linesim.record.log import AgentLog
from linesim.scenarios.golden import Golden

FORMAT = 1

Verdict = Literal["held", "broken", "not_judged", "skipped"]
Party = Literal["agent", "caller"]


class Stored(BaseModel):
    model_config = ConfigDict(serialize_by_alias=True)


class Check(Stored):
    judge: str
    verdict: Verdict
    reason: str
    step: int | None = None
    decides: bool = True
    """False for a check that only explains, and never changes the call's verdict."""


class Phrase(Stored):
    """A stretch of an agent's turn between pauses."""

    start_ms: int
    end_ms: int
    text: str | None = None


class Turn(Stored):
    speaker: Party
    step: int
    """The step said or replied to, from 1. The greeting is 0, as is what the caller says on picking up."""
    start_ms: int
    end_ms: int
    text: str | None = None

    heard: str | None = None
    """The caller's turn as the agent's log has it."""
    log_index: int | None = None
    """The first event in the agent's log that belongs to the caller's turn."""
    reference: str | None = None
    """The caller's turn as our own recogniser heard it, after the line."""
    cut_short: bool = False
    snr_db: float | None = None
    lost_ms: list[int] | None = None
    """When each packet that the caller's turn lost would have left."""

    latency_ms: int | None = None
    answer_ms: int | None = None
    """The latency past a filler such as "One moment"."""
    phrases: list[Phrase] | None = None
    second_text: str | None = None
    """The agent's turn transcribed again with more care, where a check hung on it."""


class Stall(Stored):
    """Our own clock was late by `late_ms`, from `at_ms` on."""

    at_ms: int
    late_ms: int


class Asked(Stored):
    snr_db: float | None = None
    noise: str | None = None
    packet_loss: float = 0.0
    codec: str | None = None


class Delivered(Stored):
    snr_db: float | None = None
    codec: str | None = None
    leg_before: str | None = None
    """The codec of a leg before the wire: one that the wire cannot carry, or where losses fell before TCP."""
    concealed: bool = False
    """Whether the recording has the losses concealed, rather than as holes."""
    packets: int | None = None
    packets_lost: int | None = None
    far_end_lost: int | None = None
    """What the agent's own RTCP last reported."""
    send_late_p99_ms: float | None = None


class LineRecord(Stored):
    asked: Asked = Asked()
    delivered: Delivered = Delivered()


class Received(Stored):
    """What came from the agent, which our line never touches."""

    packets: int
    packets_lost: int
    unplayed_ms: int
    """Audio that was cleared, or still queued at the hang-up. It is not in the recording."""
    digits: str = ""


Cause = Literal[
    "unreachable", "no_media", "silent", "endless", "hung_up", "disconnected", "interrupted", "fault"
]


class Stop(Stored):
    """Why a script did not run to its end. A `fault` is linesim's own."""

    cause: Cause
    reason: str
    step: int | None = None
    stage: str | None = None
    """How far the call got: the first stage that did not succeed."""

    @property
    def blames_agent(self) -> bool:
        return self.cause in ("silent", "endless", "hung_up", "disconnected")


class CallSummary(Stored):
    """What run.json says of a call."""

    id: str
    name: str
    verdict: Verdict = "not_judged"
    agent: str
    mode: Literal["spoken"] = "spoken"
    transport: str | None = None
    seed: int
    iteration: int
    started: datetime
    answered_ms: int | None = None
    early_media_ms: int | None = None
    """From here until the answer, the agent's side holds ringback or an announcement."""
    duration_ms: int | None = None
    ended_by: Party | None = None
    transferred_to: str | None = None
    stopped: Stop | None = None
    warnings: list[str] = []
    recording: str | None = None
    """Relative to the run's folder."""
    line: LineRecord = LineRecord()
    received: Received | None = None
    turns: list[Turn] = []
    checks: list[Check] = []

    def turn(self, speaker: Party, step: int) -> Turn | None:
        return next((turn for turn in self.turns if turn.speaker == speaker and turn.step == step), None)

    def turns_of(self, speaker: Party) -> list[Turn]:
        return [turn for turn in self.turns if turn.speaker == speaker]

    @property
    def steps_said(self) -> list[Turn]:
        return [turn for turn in self.turns_of("caller") if turn.step]

    @property
    def latencies_ms(self) -> list[int]:
        return [turn.latency_ms for turn in self.turns if turn.latency_ms is not None]


class CallRecord(CallSummary):
    format: int = FORMAT
    golden: Golden
    """With the project's budgets and language filled in, so that the record can be judged by itself."""
    voice: str | None = None
    recogniser: str | None = None
    stalls: list[Stall] = []
    log: AgentLog | None = None

    @field_serializer("golden")
    def _as_written(self, golden: Golden) -> dict[str, Any]:
        return golden.model_dump(mode="json", by_alias=True, exclude_defaults=True)

    def summary(self) -> CallSummary:
        return CallSummary(**{name: getattr(self, name) for name in CallSummary.model_fields})

"""What a phone can be asked to do, and what it answers. All of it crosses between processes."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, Literal, Protocol

from linesim.audio.detector import Span
from linesim.errors import LinesimError
from linesim.line.acoustics import PreparedSpeech
from linesim.line.measurement import Delivered
from linesim.line.renderer import LinePlan
from linesim.record.call import CallSummary, Party, ReceivedMedia, Stall, Turn
from linesim.transports.agent_log.sources import FinishedCall
from linesim.transports.connection import Target

MAX_REPLY_MS = 120_000
KEY_MS, BETWEEN_KEYS_MS = 100, 100

ListenOutcome = Literal["reply", "nothing", "no_media", "endless"]


class WorkerLost(LinesimError):
    """A part of the cluster has gone. That says nothing about the agent."""


@dataclass(frozen=True)
class CallPlan:
    target: Target
    line: LinePlan
    recording: Path
    crowded: bool = False
    """Among very many calls: audio goes in long blocks, and turns are found by energy, to be confirmed later."""


@dataclass(frozen=True)
class Ending:
    """The far end's."""

    reason: str
    hung_up: bool


@dataclass(frozen=True)
class Cue:
    """Which turn to say, and when: at `at_ms`, or else as soon as can be."""

    step: int
    attempt: int = 0
    kind: str = "say"
    at_ms: float = 0
    text: str | None = None
    """Only for those who watch."""


@dataclass(frozen=True)
class ListenWindow:
    """Wait `timeout_ms` for speech after `since_ms`, and then for `gap_ms` without any."""

    since_ms: int
    timeout_ms: float
    gap_ms: float | None
    """None to return as soon as the reply has begun."""
    interrupting: bool = False
    """Whether speech that was going on at `since_ms` is what we interrupted, and so no reply."""


@dataclass(frozen=True)
class Listened:
    heard: ListenOutcome
    speech: list[Span]
    ending: Ending | None
    stalls: list[Stall]
    """Of the call so far."""


@dataclass(frozen=True)
class PhoneSummary:
    answered_ms: int | None
    early_media_ms: int | None
    duration_ms: int
    ended_by: Party | None
    transferred_to: str | None
    speech: list[Span]
    delivered: Delivered
    received: ReceivedMedia
    stalls: list[Stall]
    longest_pause_ms: int
    started: datetime
    identity: dict[str, str]
    log: list[dict[str, Any]] | None

    @property
    def is_empty(self) -> bool:
        """Whether there was nothing to record."""
        return self.answered_ms is None and not self.received.packets

    def copy_to(self, record: CallSummary) -> None:
        record.answered_ms, record.early_media_ms, record.duration_ms = (
            self.answered_ms,
            self.early_media_ms,
            self.duration_ms,
        )
        record.ended_by, record.transferred_to = self.ended_by, self.transferred_to
        record.line.delivered, record.received = self.delivered, self.received

    def to_finished_call(self, call_id: str) -> FinishedCall:
        ended = self.started + timedelta(milliseconds=self.duration_ms)
        numbers = self.identity.get("from"), self.identity.get("to")
        return FinishedCall(call_id, self.started, ended, *numbers, self.identity)


class Phone(Protocol):
    """A phone, in this process or another."""

    async def dial(self) -> int:
        """Returns when it was answered, or raises `CallFailed`."""

    async def say(self, cue: Cue, speech: PreparedSpeech) -> Turn: ...

    async def listen(self, patience: ListenWindow) -> Listened: ...

    async def wait(self, duration_ms: float) -> Ending | None:
        """Returns early if the far end ends the call."""

    async def hang_up(self) -> PhoneSummary:
        """Safe in any state. Every phone must be hung up, once."""

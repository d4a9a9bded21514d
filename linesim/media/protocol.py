"""The interface of a phone. Its arguments and results cross between processes, so they can all be pickled."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, Literal, Protocol

from linesim.audio.detector import Span
from linesim.errors import LinesimError
from linesim.line.acoustics import PreparedSpeech
from linesim.line.measurement import Delivered
from linesim.line.renderer import LinePlan
from linesim.record.call import CallSummary, ReceivedMedia, Stall
from linesim.record.events import OnEvent
from linesim.record.turn import Party, Turn
from linesim.transports.agent_log.sources import FinishedCall
from linesim.transports.connection import Target

MAX_REPLY_MS = 120_000
KEY_MS, BETWEEN_KEYS_MS = 100, 100

ListenOutcome = Literal["reply", "nothing", "no_media", "endless"]


class WorkerLost(LinesimError):
    """A cluster's worker or scheduler was lost. This says nothing about the agent."""


@dataclass(frozen=True)
class CallPlan:
    """Whom a phone calls, through which line, and where it writes the recording."""

    target: Target
    line: LinePlan
    recording: Path
    crowded: bool = False
    """Whether to save CPU by handling audio in long blocks and finding turns by energy, to be confirmed later."""


@dataclass(frozen=True)
class Ending:
    """Why the call ended at the far end, and whether the far end hung up or the connection broke."""

    reason: str
    hung_up: bool
    failed_locally: bool = False
    transferred: bool = False


@dataclass(frozen=True)
class Cue:
    """Which turn to say, and when. If `at_ms` has passed, the turn starts as soon as possible."""

    step: int
    attempt: int = 0
    kind: str = "say"
    at_ms: float = 0
    text: str | None = None  # This is only shown in events.


@dataclass(frozen=True)
class ListenWindow:
    """How long to listen: up to `timeout_ms` for speech after `since_ms`, and then until `gap_ms` of silence."""

    since_ms: int
    timeout_ms: float
    gap_ms: float | None
    """If this is None, listening ends as soon as the reply begins."""
    interrupting: bool = False
    """Whether speech in progress at `since_ms` is what the caller interrupted, and so is not a reply."""
    splits_speech: bool = False
    """Whether speech in progress at `since_ms` is a reply only from then on."""
    reacts_at_once: bool = True
    """Whether the caller may speak as soon as a reply begins. That needs short blocks of audio, which cost more CPU."""


@dataclass(frozen=True)
class Listened:
    """What a phone heard in one `ListenWindow`, and all the stalls of the call so far."""

    heard: ListenOutcome
    speech: list[Span]
    ending: Ending | None
    stalls: list[Stall]
    sounds: list[Span]
    """What played in the window besides speech, such as hold music or typing."""
    until_ms: int
    """The time up to which the agent has been heard."""
    no_media_advice: str = ""


@dataclass(frozen=True)
class PhoneSummary:
    """What a phone measured during a whole call."""

    answered_ms: int | None
    early_media_ms: int | None
    duration_ms: int
    ended_by: Party | None
    transferred_to: str | None
    speech: list[Span]
    sounds: list[Span]
    delivered: Delivered
    received: ReceivedMedia
    stalls: list[Stall]
    longest_pause_ms: int
    started: datetime
    identity: dict[str, str]
    log: list[dict[str, Any]] | None
    shows_transfers: bool = False
    no_media_advice: str = ""

    @property
    def is_empty(self) -> bool:
        """Whether there was nothing to record."""
        return self.answered_ms is None and not self.received.packets

    def copy_to(self, record: CallSummary) -> None:
        record.answered_ms, record.early_media_ms = self.answered_ms, self.early_media_ms
        record.duration_ms = self.duration_ms
        record.ended_by, record.transferred_to = self.ended_by, self.transferred_to
        record.shows_transfers = self.shows_transfers
        record.line.delivered, record.received = self.delivered, self.received

    def to_finished_call(self, call_id: str) -> FinishedCall:
        ended = self.started + timedelta(milliseconds=self.duration_ms)
        numbers = self.identity.get("from"), self.identity.get("to")
        return FinishedCall(call_id, self.started, ended, *numbers, self.identity)


class Phone(Protocol):
    """One call's audio and timing, in this process or another."""

    async def dial(self) -> int:
        """Place the call, and return the time of the answer in milliseconds. Raise `CallFailed` if there is none."""

    async def say(self, cue: Cue, speech: PreparedSpeech) -> Turn: ...

    async def listen(self, window: ListenWindow) -> Listened: ...

    async def wait(self, duration_ms: float) -> Ending | None:
        """Wait for this long, or until the far end ends the call."""

    async def hang_up(self) -> PhoneSummary:
        """End the call, in whatever state it is. Every phone must be hung up exactly once."""


class PhoneFactory(Protocol):
    """Creates a phone for each call."""

    async def phone(self, plan: CallPlan, on_event: OnEvent) -> Phone: ...

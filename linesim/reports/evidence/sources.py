"""What a stored call has to show, and whether what it lacks is missing, never came, or does not apply."""

from dataclasses import dataclass, field
from pathlib import Path

from linesim.errors import LinesimError
from linesim.record.call import CallRecord
from linesim.record.events import Event
from linesim.record.following import call_events
from linesim.record.store import EVENTS
from linesim.reports.evidence.index import Name, State
from linesim.reports.timeline import peaks_of

SOUND: tuple[Name, ...] = ("caller_audio", "agent_audio", "video")

_SHORT_BY_MS = 500
_RESTORE = "Restore the file, or place the call again"


@dataclass
class Sources:
    record: CallRecord
    """As it is shown, with its secrets struck."""
    folder: Path
    events: list[Event]
    gaps: dict[Name, tuple[State, str]] = field(default_factory=dict)
    missing: list[tuple[tuple[Name, ...], str]] = field(default_factory=list)
    """With why, and how to get them."""

    @property
    def recording(self) -> Path:
        return self.folder / "call.wav"

    @property
    def was_answered(self) -> bool:
        return self.record.answered_ms is not None or any(event.type == "answered" for event in self.events)

    @property
    def was_placed(self) -> bool:
        return self.record.was_placed or self.record.duration_ms is not None

    def lacks(self, names: tuple[Name, ...], state: State, reason: str) -> None:
        self.gaps |= dict.fromkeys(names, (state, reason))


def sources_of(record: CallRecord, folder: Path, *, has_log: bool) -> Sources:
    """`has_log` says whether a log is configured for its agent."""
    sources = Sources(record, folder, call_events(folder.parent.parent, folder.name))
    _look_for_events(sources)
    if sources.was_placed:
        _look_for_sound(sources)
        _look_for_log(sources, has_log)
    else:
        sources.lacks((*SOUND, "agent_log"), "not_applicable", "the call was skipped, and never placed")
    return sources


def _look_for_events(sources: Sources) -> None:
    path, types = sources.folder / EVENTS, {event.type for event in sources.events}
    if "judged" not in types or (sources.record.answered_ms is not None and "answered" not in types):
        state = "is cut short or damaged" if path.exists() else "has gone"
        sources.missing.append((("events",), f"{path} {state}. {_RESTORE}"))
        return
    with path.open("rb") as file:
        if damaged := sum(1 for _ in file) - len(sources.events):
            sources.lacks(("events",), "partial", f"{damaged} of their lines could not be read")


def _look_for_sound(sources: Sources) -> None:
    record = sources.record
    no_packets = record.received is not None and not record.received.packets
    if record.mode == "written":
        sources.lacks(SOUND, "not_applicable", "the call was written (--voice places a real one)")
    elif not sources.was_answered and (record.received is None or no_packets):
        sources.lacks(SOUND, "never_came", "the call was never answered")
    elif problem := _problem_with_recording(sources):
        sources.missing.append((SOUND, problem))
    elif no_packets:
        sources.lacks(("agent_audio",), "never_came", "not one audio packet came from the agent")
    elif not sources.was_answered:
        sources.lacks(
            ("caller_audio",), "never_came", "the call was never answered, and had only early media"
        )
    elif record.duration_ms is None:
        sources.lacks(SOUND, "partial", "linesim was stopped during the call")


def _problem_with_recording(sources: Sources) -> str | None:
    record, path = sources.record, sources.recording
    if record.recording is None:
        return (
            "its recording was deleted, by a soak or by `runs prune`. "
            "Place the call again (in a soak, with --keep-audio 100%)"
        )
    if not path.is_file():
        return f"{path} has gone. {_RESTORE}"
    try:
        length_ms = peaks_of(path, 1000).duration_ms
    except LinesimError as error:
        return f"{error} {_RESTORE}"
    if length_ms < (record.duration_ms or 0) - _SHORT_BY_MS:
        return f"{path} holds {length_ms} ms of a call of {record.duration_ms} ms. {_RESTORE}"
    return None


def _look_for_log(sources: Sources, has_log: bool) -> None:
    record, log = sources.record, sources.record.log
    own: tuple[Name, ...] = ("agent_log",)
    cause = record.stopped and record.stopped.cause
    if log is not None and log.events and not log.words_only:
        if not log.ended:
            sources.lacks(own, "partial", log.doubt)
    elif log is not None and log.problem:
        cure = "A log is read as its call ends, so mend that (or --agent-log) and place the call again"
        sources.missing.append((own, f"{log.problem}. {cure}"))
    elif cause == "unreachable" or (record.mode == "spoken" and not sources.was_answered):
        sources.lacks(own, "never_came", "the call was never answered")
    elif has_log and cause in ("interrupted", "fault"):
        sources.missing.append((own, "the call was stopped before its log was read. Place it again"))
    elif log is None or log.words_only:
        sources.lacks(own, "not_applicable", "no log was configured for the agent (--agent-log gives one)")
    elif has_log:
        sources.missing.append((own, "it was empty. See that the agent writes it, and place the call again"))
    else:
        sources.lacks(own, "never_came", "the agent sent none over the call")

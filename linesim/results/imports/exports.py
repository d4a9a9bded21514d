"""Reads the calls that Vapi, Retell, ElevenLabs and LiveKit export: their words, their times and their logs."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path, PurePosixPath
from typing import Any

from linesim.record.imported import Channel
from linesim.record.log import AgentLog
from linesim.record.turn import Party
from linesim.results.imports.json_values import json_values
from linesim.transcripts.utterance import Utterance
from linesim.transports.agent_log import elevenlabs, livekit, retell, vapi
from linesim.transports.agent_log.exports import as_list, as_seconds, ms_to_seconds
from linesim.transports.agent_log.parse import dig, dig_dict
from linesim.transports.agent_log.sources import LogUnreadable
from linesim.userfiles.text import FileError

EXPORT_SUFFIXES = (".json", ".jsonl", ".ndjson")

_SIDES = {"user": "caller", "bot": "agent", "assistant": "agent", "agent": "agent"}
_LIST_KEYS = ("results", "items", "calls", "conversations", "data")
_MAX_OFFSET_S = 86_400
_MAX_ID_LENGTH = 100
_VAPI_UNANSWERED = (
    "customer-did-not-answer",
    "customer-busy",
    "-failed-to-connect",
    "-failed-to-connect-call",
)
_RETELL_TRANSFERS = ("call_transfer", "transfer_bridged")
_RETELL_AGENT_ENDS = ("agent_hangup", "inactivity", "max_duration_reached", *_RETELL_TRANSFERS)
_ELEVENLABS_CALLER_ENDS = re.compile(r"client disconnected|ended by remote party", re.IGNORECASE)
_ELEVENLABS_AGENT_ENDS = re.compile(r"end_call tool|transferred", re.IGNORECASE)
_LIVEKIT_ENDS: dict[str, Party] = {"participant_disconnected": "caller", "task_completed": "agent"}


@dataclass
class Conversation:
    """One call as a transcript or an export has it. Its speakers are "caller" and "agent"."""

    utterances: list[Utterance] = field(default_factory=list)
    platform: str | None = None
    id: str | None = None
    log: AgentLog | None = None
    started_s: float | None = None
    """The Unix time from which the utterances' times count, if that is the call's start."""
    duration_s: float | None = None
    ended_by: Party | None = None
    shows_transfers: bool = False
    was_answered: bool = True
    has_placeholders: bool = False
    warnings: list[str] = field(default_factory=list)
    caller_channel: Channel | None = None
    """The caller's channel in a stereo recording, by the platform's convention."""
    recording_name: str | None = None
    """The name of the recording's file, without its folder."""
    problem: str | None = None
    """Why the call cannot be judged."""

    @property
    def started(self) -> datetime | None:
        return None if self.started_s is None else datetime.fromtimestamp(self.started_s, UTC)


def read_exports(path: Path) -> Iterator[Conversation | FileError]:
    """Yield each call of an export, or the error in its place. Yield nothing for a file that is no export."""
    is_export = False
    for line, value in json_values(path):
        if isinstance(value, FileError):
            yield value
            continue
        for call in _calls_in(value):
            if (read := _reader_of(call)) is not None:
                is_export = True
                yield _read(read, call)
            elif is_export:
                yield FileError(path, line, "this is no call of Vapi, Retell, ElevenLabs or LiveKit.")


def read_export_turns(path: Path) -> list[Utterance] | None:
    """Return the utterances of the one call that the file exports, or None if it is no export."""
    calls = read_exports(path) if path.suffix.lower() in EXPORT_SUFFIXES else iter(())
    if not isinstance(call := next(calls, None), Conversation):
        return None
    if next(calls, None) is not None:
        raise FileError(
            path,
            None,
            "holds several calls. Import them with `linesim runs import`, and promote one by its id.",
        )
    if not call.utterances:
        raise FileError(path, None, call.problem or "has no transcript.")
    return call.utterances


def _calls_in(value: Any) -> list[Any]:
    """Return the calls of a page of an API's response, or the one call of a webhook's body."""
    if isinstance(value, list) or _reader_of(value) is not None:
        return value if isinstance(value, list) else [value]
    report = dig(value, "message") or value
    if dig(report, "type") == "end-of-call-report":
        return [dig_dict(report, "call") | report | {"status": "ended", "id": dig(report, "call", "id")}]
    for key in ("call", "data"):
        if _reader_of(dig(value, key)) is not None:
            return [value[key]]
    return next((value[key] for key in _LIST_KEYS if isinstance(dig(value, key), list)), [value])


def _reader_of(call: Any) -> Callable[[dict[str, Any]], Conversation] | None:
    """An export is known by its ids. One from which they were removed is known by its transcript's fields."""
    if not isinstance(call, dict):
        return None
    if ("call_id" in call and "call_status" in call) or (
        call.get("disconnection_reason") and retell.transcript_of(call)
    ):
        return _from_retell
    if ("conversation_id" in call and "status" in call and "agent_id" in call) or (
        call.get("status") and any(dig(each, "time_in_call_secs") for each in as_list(call.get("transcript")))
    ):
        return _from_elevenlabs
    if "id" in call and "status" in call and not call.keys().isdisjoint(("orgId", "artifact", "endedReason")):
        return _from_vapi
    if call.get("endedReason") and call.get("type") != "end-of-call-report" and vapi.messages_of(call):
        return _from_vapi
    is_history = any(dig(item, "type") == "message" for item in as_list(call.get("items")))
    return _from_livekit if is_history or "items" in dig_dict(call, "chat_history") else None


def _read(read: Callable[[dict[str, Any]], Conversation], call: dict[str, Any]) -> Conversation:
    found = read(call)
    found.utterances = [each for each in found.utterances if any(map(str.isalnum, each.text))]
    found.id = _text(found.id)[:_MAX_ID_LENGTH] or None
    return found


def _add_log(found: Conversation, read: Callable[[], AgentLog]) -> None:
    try:
        found.log = read()
    except LogUnreadable as error:
        found.problem = str(error)


def _from_vapi(call: dict[str, Any]) -> Conversation:
    started, ended = (vapi.unix_time(call.get(key)) for key in ("startedAt", "endedAt"))
    reason = _text(call.get("endedReason"))
    if reason and call.get("status") is None:
        call = call | {"status": "ended"}
    found = Conversation(
        [each for message in vapi.messages_of(call) for each in _vapi_utterance(message)],
        "Vapi",
        call.get("id"),
        started_s=as_seconds(started),
        duration_s=_offset_s(ended - started) if started and ended else None,
        ended_by="agent" if vapi.is_assistants_hang_up(reason) else None,
        shows_transfers=not reason.startswith("call.forwarding"),
        was_answered=not reason.endswith(_VAPI_UNANSWERED),
    )
    if reason.startswith("customer-ended-call"):
        found.ended_by = "caller"
    _add_log(found, lambda: vapi.read_call(call))
    return found


def _vapi_utterance(message: Any) -> Iterator[Utterance]:
    """`duration` leaves out the pauses inside a message, so its end is taken from `endTime`."""
    if side := _SIDES.get(str(dig(message, "role"))):
        start_s = _offset_s(message.get("secondsFromStart"))
        began, ended = (ms_to_seconds(message.get(key)) for key in ("time", "endTime"))
        end_s = start_s + ended - began if start_s is not None and began and ended else None
        yield _utterance(side, message.get("message"), start_s, end_s)


def _from_retell(call: dict[str, Any]) -> Conversation:
    started, ended = (ms_to_seconds(call.get(key)) for key in ("start_timestamp", "end_timestamp"))
    reason, entries = _text(call.get("disconnection_reason")), retell.transcript_of(call)
    if reason and call.get("call_status") is None:
        call = call | {"call_status": "ended"}
    found = Conversation(
        [each for entry in as_list(entries) for each in _retell_utterance(entry)],
        "Retell",
        call.get("call_id"),
        started_s=started,
        duration_s=_offset_s(ended - started) if started and ended else None,
        ended_by="agent" if reason in _RETELL_AGENT_ENDS else "caller" if reason == "user_hangup" else None,
        shows_transfers=True,
        was_answered=call.get("call_status") != "not_connected" and not reason.startswith("dial_"),
    )
    if entries is call.get("scrubbed_transcript_with_tool_calls"):
        found.has_placeholders = _agent_says(found, retell.PLACEHOLDER)
    _add_log(found, lambda: retell.read_export(call, was_transferred=reason in _RETELL_TRANSFERS))
    return found


def _retell_utterance(entry: Any) -> Iterator[Utterance]:
    if side := _SIDES.get(str(dig(entry, "role"))):
        words = as_list(entry.get("words")) or [None]
        start_s, end_s = _offset_s(dig(words[0], "start")), _offset_s(dig(words[-1], "end"))
        yield _utterance(side, entry.get("content"), start_s, end_s)


def _from_elevenlabs(call: dict[str, Any]) -> Conversation:
    metadata = dig_dict(call, "metadata")
    found = Conversation(
        platform="ElevenLabs",
        id=call.get("conversation_id"),
        started_s=as_seconds(metadata.get("start_time_unix_secs")),
        duration_s=_offset_s(metadata.get("call_duration_secs")),
        shows_transfers=True,
    )
    for entry in as_list(call.get("transcript")):
        if side := _SIDES.get(str(dig(entry, "role"))):
            said = _utterance(side, entry.get("message"), _offset_s(entry.get("time_in_call_secs")), None)
            found.utterances.append(replace(said, cut_off=entry.get("interrupted") is True))
    reason = _text(metadata.get("termination_reason"))
    if _ELEVENLABS_AGENT_ENDS.search(reason):
        found.ended_by = "agent"
    elif _ELEVENLABS_CALLER_ENDS.search(reason):
        found.ended_by = "caller"
    found.has_placeholders = _agent_says(found, elevenlabs.PLACEHOLDER)
    _add_log(found, lambda: elevenlabs.read_call(call))
    if "transcript" not in call:
        found.problem = (
            "ElevenLabs' list of conversations has no transcripts. "
            "Export each one with GET /v1/convai/conversations/ID"
        )
    return found


def _from_livekit(report: dict[str, Any]) -> Conversation:
    items = livekit.history_items(report)
    recorded = as_seconds(report.get("audio_recording_started_at"))
    times = (as_seconds(dig(item, "metrics", "started_speaking_at")) for item in items)
    origin = recorded or min(filter(None, times), default=None)

    def offset_s(unix: Any) -> float | None:
        return _offset_s(at - origin) if origin and (at := as_seconds(unix)) else None

    closing = livekit.closing_event(report)
    found = Conversation(
        platform="LiveKit",
        id=report.get("job_id"),
        log=livekit.read_report(report),
        started_s=recorded,
        duration_s=offset_s(closing.get("created_at")),
        ended_by=_LIVEKIT_ENDS.get(_text(closing.get("reason"))),
        caller_channel="left",
        recording_name=PurePosixPath(_text(report.get("audio_recording_path")).replace("\\", "/")).name
        or None,
    )
    for item in items:
        if dig(item, "type") == "message" and (side := _SIDES.get(str(item.get("role")))):
            edges = (offset_s(dig(item, "metrics", f"{edge}_speaking_at")) for edge in ("started", "stopped"))
            said = _utterance(side, livekit.text_of(item), *edges)
            found.utterances.append(replace(said, cut_off=item.get("interrupted") is True))
    return found


def _agent_says(found: Conversation, pattern: re.Pattern[str]) -> bool:
    return any(each.speaker == "agent" and pattern.search(each.text) for each in found.utterances)


def _utterance(side: str, text: Any, start_s: float | None, end_s: float | None) -> Utterance:
    start_ms = None if start_s is None else round(start_s * 1000)
    is_in_order = start_s is not None and end_s is not None and start_s <= end_s <= _MAX_OFFSET_S
    return Utterance(
        side, " ".join(_text(text).split()), start_ms, round(end_s * 1000) if end_s and is_in_order else None
    )


def _offset_s(value: Any) -> float | None:
    return value if isinstance(value, int | float) and 0 <= value <= _MAX_OFFSET_S else None


def _text(value: Any) -> str:
    """Return text that can be stored, which half of a surrogate pair cannot."""
    return value.encode(errors="replace").decode() if isinstance(value, str) else ""

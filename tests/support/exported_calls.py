"""One conversation in the form in which each platform exports it, and as a recording."""

import json
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
import soundfile

from linesim.speech.engines import DEFAULT_VOICE, DEMO_VOICE
from tests.support.far_end import voice

STARTED_S = 1_780_000_000


class Line(NamedTuple):
    """A message, with its edges in seconds. A `tool` has its name as its text."""

    speaker: str
    text: str
    start_s: float
    end_s: float
    args: dict | None = None


def timed(*script, latency_s=0.83):
    """Give times to `(speaker, text)` and `("tool", name, args)`. A number is the silence before the next line."""
    lines, at_s, gap_s = [], 0.0, None
    for entry in script:
        if isinstance(entry, int | float):
            gap_s = entry
        elif entry[0] == "tool":
            lines.append(Line("tool", entry[1], at_s + 0.1, at_s + 0.1, entry[2]))
        else:
            start_s = at_s + (gap_s if gap_s is not None else latency_s if entry[0] == "agent" else 0.61)
            lines.append(Line(*entry, round(start_s, 3), round(start_s + 0.06 * len(entry[1]), 3)))
            at_s, gap_s = max(at_s, lines[-1].end_s), None
    return lines


BOOKING = (
    ("agent", "Thanks for calling the clinic. This call is recorded. How can I help?"),
    ("caller", "I'd like to book a cleaning on Tuesday."),
    ("tool", "book", {"day": "tuesday"}),
    ("agent", "You are booked for Tuesday at ten. Anything else?"),
    ("caller", "No, that's all."),
    ("agent", "Thank you. Goodbye."),
)


def _end_s(lines, after_s):
    return max((line.end_s for line in lines), default=0) + after_s


def _iso(offset_s):
    return datetime.fromtimestamp(STARTED_S + offset_s, UTC).isoformat().replace("+00:00", "Z")


def vapi_call(lines, id="vapi-0001", outcome=None, ended_by="agent", after_s=1, **more):
    messages = [
        {
            "role": "system",
            "message": "Never guarantee anything.",
            "time": STARTED_S * 1000,
            "secondsFromStart": 0,
        }
    ]
    for number, line in enumerate(lines):
        times = {"time": (STARTED_S + line.start_s) * 1000, "secondsFromStart": line.start_s}
        if line.speaker == "tool":
            function = {"name": line.text, "arguments": json.dumps(line.args)}
            calls = [{"id": f"t{number}", "type": "function", "function": function}]
            messages.append({"role": "tool_calls", "message": "", "toolCalls": calls} | times)
        else:
            role = "user" if line.speaker == "caller" else "bot"
            messages.append(
                {"role": role, "message": line.text, "endTime": (STARTED_S + line.end_s) * 1000} | times
            )
    return {
        "id": id,
        "orgId": "org",
        "type": "inboundPhoneCall",
        "status": "ended",
        "createdAt": _iso(0),
        "updatedAt": _iso(300),
        "startedAt": _iso(0),
        "endedAt": _iso(_end_s(lines, after_s)),
        "endedReason": "assistant-ended-call" if ended_by == "agent" else "customer-ended-call",
        "artifact": {"messages": messages},
        "analysis": {"structuredData": outcome or {}},
    } | more


def retell_call(lines, id="call_retell0001", outcome=None, ended_by="agent", after_s=1, **more):
    entries = []
    for number, line in enumerate(lines):
        if line.speaker == "tool":
            tool = {"tool_call_id": f"t{number}", "name": line.text, "arguments": json.dumps(line.args)}
            entries.append({"role": "tool_call_invocation"} | tool)
            continue
        edges = np.linspace(line.start_s, line.end_s, len(line.text.split()) + 1).round(3).tolist()
        words = [
            {"word": word, "start": edges[at], "end": edges[at + 1]}
            for at, word in enumerate(line.text.split())
        ]
        entries.append(
            {"role": "user" if line.speaker == "caller" else "agent", "content": line.text, "words": words}
        )
    return {
        "call_id": id,
        "call_type": "phone_call",
        "call_status": "ended",
        "agent_id": "agent",
        "agent_version": 1,
        "direction": "inbound",
        "from_number": "+15555550101",
        "to_number": "+15555550100",
        "start_timestamp": STARTED_S * 1000,
        "end_timestamp": round((STARTED_S + _end_s(lines, after_s)) * 1000),
        "disconnection_reason": "agent_hangup" if ended_by == "agent" else "user_hangup",
        "transcript_object": [entry for entry in entries if "words" in entry],
        "transcript_with_tool_calls": entries,
        "call_analysis": {"call_successful": True, "custom_analysis_data": outcome or {}},
    } | more


def elevenlabs_call(lines, id="conv_eleven0001", outcome=None, ended_by="agent", after_s=1, **more):
    entries = []
    for number, line in enumerate(lines):
        entry = {
            "role": "user" if line.speaker == "caller" else "agent",
            "time_in_call_secs": int(line.start_s),
        }
        if line.speaker == "tool":
            tool = {
                "request_id": f"t{number}",
                "tool_name": line.text,
                "params_as_json": json.dumps(line.args),
            }
            entries.append(entry | {"message": None, "tool_calls": [tool | {"tool_has_been_called": True}]})
        else:
            entries.append(entry | {"message": line.text, "interrupted": False})
    results = {
        name: {"data_collection_id": name, "value": value, "rationale": ""}
        for name, value in (outcome or {}).items()
    }
    return {
        "conversation_id": id,
        "agent_id": "agent",
        "status": "done",
        "transcript": entries,
        "metadata": {
            "start_time_unix_secs": STARTED_S,
            "call_duration_secs": int(_end_s(lines, after_s)),
            "termination_reason": "end_call tool was called."
            if ended_by == "agent"
            else "Client disconnected: 1000",
        },
        "analysis": {
            "call_successful": "success",
            "transcript_summary": "",
            "data_collection_results": results,
        },
        **dict.fromkeys(("has_audio", "has_user_audio", "has_response_audio", "has_auxiliary_audio"), False),
    } | more


def livekit_report(lines, id="AJ_livekit0001", outcome=None, ended_by="agent", after_s=1, **more):
    """A report has no outcome."""
    items = []
    for number, line in enumerate(lines):
        item = {"id": f"item_{number}", "created_at": STARTED_S + line.start_s}
        if line.speaker == "tool":
            call = {"call_id": f"t{number}", "name": line.text, "arguments": json.dumps(line.args)}
            items.append(item | {"type": "function_call"} | call)
            continue
        metrics = {
            "started_speaking_at": STARTED_S + line.start_s,
            "stopped_speaking_at": STARTED_S + line.end_s,
        }
        role = "user" if line.speaker == "caller" else "assistant"
        items.append(item | {"type": "message", "role": role, "content": [line.text], "metrics": metrics})
    reason = "task_completed" if ended_by == "agent" else "participant_disconnected"
    return {
        "job_id": id,
        "room": "room",
        "events": [
            {
                "type": "close",
                "reason": reason,
                "error": None,
                "created_at": STARTED_S + _end_s(lines, after_s),
            }
        ],
        "audio_recording_path": None,
        "audio_recording_started_at": STARTED_S,
        "chat_history": {"items": items},
    } | more


PLATFORMS = {
    "Vapi": vapi_call,
    "Retell": retell_call,
    "ElevenLabs": elevenlabs_call,
    "LiveKit": livekit_report,
}


def spoken(*script, rate=8000, latency_s=0.83, after_s=1.0):
    """Speak a script as `timed` takes it. Return its lines with their true edges, and the two channels."""
    lines, clips, at_s, gap_s = [], [], 0.0, None
    for entry in script:
        if isinstance(entry, int | float):
            gap_s = entry
        elif entry[0] == "tool":
            lines.append(Line("tool", entry[1], at_s + 0.1, at_s + 0.1, entry[2]))
        else:
            samples = (
                voice(DEMO_VOICE if entry[0] == "agent" else DEFAULT_VOICE).say(entry[1]).at(rate).samples
            )
            audible = np.flatnonzero(np.abs(samples) > 0.002 * np.abs(samples).max())
            samples = samples[audible[0] : audible[-1]]
            samples = samples * (0.05 / np.sqrt(np.mean(np.square(samples))))
            start_s = at_s + (gap_s if gap_s is not None else latency_s if entry[0] == "agent" else 0.61)
            lines.append(Line(*entry, round(start_s, 3), round(start_s + len(samples) / rate, 3)))
            clips.append((int(entry[0] == "agent"), round(start_s * rate), samples))
            at_s, gap_s = max(at_s, lines[-1].end_s), None
    channels = np.zeros((round((at_s + after_s) * rate), 2), np.float32)
    for channel, start, samples in clips:
        channels[start : start + len(samples), channel] += samples
    return lines, channels


def write_recording(path, samples, rate=8000):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, rate)

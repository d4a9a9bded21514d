"""Reads the log of a LiveKit agent from its session report, as `make_session_report().to_dict()` gives it."""

import re
from collections.abc import Iterator
from typing import Any

from linesim.record.log import AgentLog
from linesim.transports.agent_log import exports
from linesim.transports.agent_log.exports import as_list, as_seconds
from linesim.transports.agent_log.parse import dig, dig_dict

_SPEAKERS = {"user": "heard", "assistant": "said"}
_STAGES = ("transcription_delay", "end_of_turn_delay", "llm_node_ttft", "tts_node_ttfb")
_EXPRESSION_TAG = re.compile(r"</?expr\b[^<>]{0,200}>")
_NO_OUTCOME = "LiveKit's session report has no outcome"


def read_report(report: Any) -> AgentLog:
    """Return the log of a session report, or of the chat history alone."""
    events = [event for item in history_items(report) for event in _events(item)]
    closing = closing_event(report)
    failure = None
    if closing.get("reason") == "error":
        failure = f"LiveKit closed the session with an error ({dig(closing, 'error', 'type') or 'of no known type'})"
    end = exports.end_event(closing.get("reason"), failure=failure, outcome_gap=_NO_OUTCOME)
    return exports.complete_log(events, None, end)


def history_items(report: Any) -> list[Any]:
    return as_list(dig(report, "chat_history", "items") or dig(report, "items"))


def closing_event(report: Any) -> dict[str, Any]:
    events = reversed(as_list(dig(report, "events")))
    return next((event for event in events if dig(event, "type") == "close"), {})


def text_of(message: Any) -> str:
    """Return a message's words, without its images and the tags that only steer the voice."""
    parts = (part for part in as_list(dig(message, "content")) if isinstance(part, str))
    return _EXPRESSION_TAG.sub("", " ".join(parts)).strip()


def _events(item: Any) -> Iterator[dict[str, Any]]:
    at, kind = as_seconds(dig(item, "created_at")), dig(item, "type")
    if kind == "function_call":
        yield exports.tool_event(*(item.get(key) for key in ("name", "arguments", "call_id"))) | {"at": at}
    elif kind == "message" and (speaker := _SPEAKERS.get(str(item.get("role")))) and (text := text_of(item)):
        yield {"type": speaker, "text": text, "at": at}
        metrics = dig_dict(item, "metrics")
        for stage in _STAGES:
            if seconds := as_seconds(metrics.get(stage)):
                yield {"type": "timing", "stage": stage, "ms": round(seconds * 1000)}

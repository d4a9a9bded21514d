"""Parses an agent's log, which is JSON Lines or one JSON array."""

import json
from typing import Any

from pydantic import ValidationError

from linesim.record.log import AgentLog, LogEvent
from linesim.userfiles.text import decode

MAX_LOG_BYTES = 8 << 20
MAX_EVENTS = 10_000
MAX_TEXT = 20_000
_MAX_DEPTH = 32


def parse_log(data: bytes) -> AgentLog:
    """Return every event that can be read. The log's `problem` names the first one that cannot."""
    if len(data) > MAX_LOG_BYTES:
        return AgentLog(problem=f"the agent's log is larger than {MAX_LOG_BYTES >> 20} MB")
    try:
        text = decode(data)
    except UnicodeDecodeError:
        return AgentLog(problem="the agent's log is not UTF-8 or UTF-16 text")
    if not text.lstrip().startswith("["):
        lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
        return _collect([(f"line {number}", load_json(line)) for number, line in lines[: MAX_EVENTS + 1]])
    if isinstance(entries := load_json(text), list):
        return log_from_events(entries)
    return AgentLog(problem="the agent's log is not valid JSON")


def log_from_events(entries: list[Any]) -> AgentLog:
    return _collect([(f"event {number}", entry) for number, entry in enumerate(entries[: MAX_EVENTS + 1], 1)])


def load_json(text: str | bytes) -> Any:
    """Return the JSON value, or None if the text is not JSON. NaN and the infinities become None."""
    try:
        return json.loads(text, parse_constant=lambda _: None)
    except (ValueError, RecursionError):
        return None


def dig(data: Any, *path: str) -> Any:
    """Return the value at a path of keys, or None if the data has another shape."""
    for key in path:
        data = data.get(key) if isinstance(data, dict) else None
    return data


def dig_dict(data: Any, *path: str) -> dict[str, Any]:
    """Return the object at a path of keys, or an empty one if anything else is there."""
    return found if isinstance(found := dig(data, *path), dict) else {}


def _collect(entries: list[tuple[str, Any]]) -> AgentLog:
    if len(entries) > MAX_EVENTS:
        return AgentLog(problem=f"the agent's log has more than {MAX_EVENTS:,} events")
    log = AgentLog()
    for place, entry in entries:
        try:
            log.events.append(_parse_event(entry))
        except ValueError as error:
            cause = _describe_invalid(error) if isinstance(error, ValidationError) else str(error)
            log.problem = log.problem or f"{place} of the agent's log cannot be read: {cause}"
    return log


def _parse_event(entry: Any) -> LogEvent:
    if not isinstance(entry, dict):
        raise ValueError("it is not a JSON object")
    entry = _storable(entry, _MAX_DEPTH)
    if isinstance(entry.get("type"), str):
        entry["type"] = entry["type"].strip().lower()
    if isinstance(entry.get("args"), str):  # OpenAI-style tool calls carry their arguments as JSON text.
        parsed = load_json(entry["args"])
        entry["args"] = entry["args"] if parsed is None else _storable(parsed, _MAX_DEPTH)
    event = LogEvent.model_validate(entry)
    if len(event.text or "") > MAX_TEXT:
        raise ValueError(f"its text is longer than {MAX_TEXT:,} characters")
    return event


def _storable(value: Any, depth: int) -> Any:
    """Return data that can be stored again: it is not too deep, and holds no half of a surrogate pair."""
    if depth < 0:
        raise ValueError(f"it is nested more than {_MAX_DEPTH} deep")
    if isinstance(value, dict):
        return {_storable(str(key), depth): _storable(inner, depth - 1) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_storable(inner, depth - 1) for inner in value]
    return value.encode(errors="replace").decode() if isinstance(value, str) else value


def _describe_invalid(error: ValidationError) -> str:
    first = error.errors()[0]
    message = first["msg"].removeprefix("Value error, ")
    return f'"{first["loc"][0]}": {message.lower()}' if first["loc"] else message

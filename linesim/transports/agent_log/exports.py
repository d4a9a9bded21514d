"""The parts that the readers of the platforms' exported calls share. Nothing here does I/O."""

import re
from typing import Any

from linesim.record.log import AgentLog
from linesim.transports.agent_log.parse import load_json, log_from_events


def unanalysed_log(platform: str, events: list[Any]) -> AgentLog:
    """Return the log of a call whose outcome is still to come. It has no `end`, so polling goes on."""
    problem = f"{platform} has not finished its analysis of the call"
    return AgentLog(events=log_from_events(events).events, problem=problem)


def complete_log(events: list[Any], outcome: Any, end: dict[str, Any]) -> AgentLog:
    outcomes = [{"type": "outcome", "data": outcome}] if outcome else []
    return log_from_events([*events, *outcomes, end])


def log_without_transcript(problem: str, end: dict[str, Any]) -> AgentLog:
    """Return a log that shows how the call ended, and proves nothing else."""
    return AgentLog(events=log_from_events([end]).events, problem=problem)


def end_event(reason: Any, *, failure: str | None = None, outcome_gap: str | None = None) -> dict[str, Any]:
    """Return the `end` event, whose facts `judges/platform_record.py` reads.

    `failure` describes an error with which the platform ended the call. `outcome_gap` says why fields may be
    missing from the outcome.
    """
    facts = {"platform_failure": failure, "outcome_gap": outcome_gap}
    return {"type": "end", "reason": reason or "unknown"} | {
        name: fact[:500] for name, fact in facts.items() if fact
    }


def tool_event(name: Any, args: Any, call_id: Any) -> dict[str, Any]:
    event = {"type": "tool", "name": name, "args": args or {}}
    return event | {"id": call_id} if isinstance(call_id, str) else event


def mark_redactions(log: AgentLog, placeholder: re.Pattern[str]) -> AgentLog:
    """Return the log with `redacted` on each event in which the platform replaced personal data.

    On a `heard` event it is true. On a tool call or an outcome it lists the fields that held a placeholder,
    which are left out so that no judge compares them. It is true there if no field can be read.
    """
    events = []
    for event in log.events:
        part = {"heard": "text", "tool": "args", "outcome": "data"}.get(event.type)
        value = getattr(event, part) if part else None
        if part is None or not _has_placeholder(value, placeholder):
            events.append(event)
        elif isinstance(value, dict):
            kept = {key: inner for key, inner in value.items() if not _has_placeholder(inner, placeholder)}
            events.append(event.model_copy(update={part: kept, "redacted": sorted(value.keys() - kept)}))
        else:
            events.append(event.model_copy(update={"redacted": True}))
    return log.model_copy(update={"events": events})


def as_list(data: Any) -> list[Any]:
    return data if isinstance(data, list) else []


def as_data(value: Any) -> Any:
    """Return the value, or what it holds if it is JSON text."""
    return load_json(value) if isinstance(value, str) else value


def as_seconds(value: Any) -> float | None:
    return value if isinstance(value, int | float) and 0 <= value < 1e11 else None


def ms_to_seconds(milliseconds: Any) -> float | None:
    return milliseconds / 1000 if isinstance(milliseconds, int | float) and 0 < milliseconds < 1e14 else None


def _has_placeholder(value: Any, placeholder: re.Pattern[str]) -> bool:
    if isinstance(value, dict | list):
        inner = value.values() if isinstance(value, dict) else value
        return any(_has_placeholder(each, placeholder) for each in inner)
    return isinstance(value, str) and placeholder.search(value) is not None

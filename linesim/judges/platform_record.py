"""Reads what only a hosted platform's record of a call shows: why the call ended, and what the record lacks."""

from collections.abc import Iterable

from linesim.record.call import CallRecord, Stop
from linesim.record.log import AgentLog, LogEvent
from linesim.record.turn import Turn

REDACTED_BY_PLATFORM = "the platform redacted personal data from its record of the call"
_REDACTION_WARNING = (
    "The platform redacted personal data from its record. The redacted words cannot be judged."
)


def apply_platform_record(record: CallRecord) -> None:
    """Correct how the call ended. On the line, a platform's error may look like a hang-up."""
    log, stopped = record.log, record.stopped
    if log is None:
        return
    if any(map(_redacted, log.events)) and _REDACTION_WARNING not in record.warnings:
        record.warnings = [*record.warnings, _REDACTION_WARNING]
    # What an imported call shows up to the error is still judged.
    if record.imported is None and (failure := platform_failure(record)):
        record.stopped = Stop(cause="fault", reason=failure, step=stopped.step if stopped else None)


def platform_failure(record: CallRecord) -> str | None:
    """Describe the error with which the platform ended the call. What fails after a transfer is no part of it."""
    if record.log is None or record.transferred_to is not None:
        return None
    concerns_verdict = record.ended_by != "caller" if record.stopped is None else record.stopped.blames_agent
    return _end_fact(record.log, "platform_failure") if concerns_verdict else None


def is_hearing_redacted(log: AgentLog, turn: Turn) -> bool:
    """Return whether the platform redacted some of what the agent heard of the turn, or may have."""
    texts = [(event.text or "").strip() for event in log.of("heard") if _redacted(event)]
    return any(turn.heard is None or text in turn.heard for text in texts)


def has_redacted_args(call: LogEvent, names: Iterable[str]) -> bool:
    """Return whether the platform redacted any of these arguments, and the call itself did not show it."""
    redacted, known = _redacted(call), call.args if isinstance(call.args, dict) else {}
    return any(name not in known and (redacted is True or name in (redacted or ())) for name in names)


def outcome_gap(log: AgentLog, names: Iterable[str]) -> str | None:
    """Return why one of these fields may be missing from the outcome through no fault of the agent."""
    last = next(reversed(log.of("outcome")), None)
    known = last.data if last is not None and isinstance(last.data, dict) else {}
    missing, redacted = [name for name in names if name not in known], last and _redacted(last)
    if any(redacted is True or name in (redacted or ()) for name in missing):
        return REDACTED_BY_PLATFORM
    return _end_fact(log, "outcome_gap") if missing or last is None else None


def _redacted(event: LogEvent) -> bool | list[str]:
    value = getattr(event, "redacted", None)
    return value if isinstance(value, list) else value is True


def _end_fact(log: AgentLog, name: str) -> str | None:
    facts = (getattr(event, name, None) for event in log.of("end"))
    return next((fact for fact in facts if isinstance(fact, str) and fact), None)

"""Converts the keys that a Pinecall golden has and linesim's have not. The two formats share all others."""

import re
from typing import Any

from linesim.scenarios.registry import takes_settings

_REGISTERS = {"tu": 'informally, as "tú"', "usted": 'formally, as "usted"'}
_LIST_KEYS = ("tools", "not_tools", "says", "not")
_SETUP_KEYS = ("state", "memory", "events", "today")
_GROUNDED = "linesim does not have the agent's knowledge, so it cannot tell what the agent made up"
_REPLIES = "linesim cannot send the events that the agent is to reply to"
_WAIT_FOR_EVENTS = {"silence": "5s"}


def converted(data: dict[str, Any]) -> dict[str, Any]:
    """Return the golden in linesim's keys. A key is converted only if its value has the form that Pinecall gives it.

    Any other key stays, so that a misplaced line in an ordinary golden is refused.
    """
    expect = data.get("expect", {})
    if "transcript" in data or not isinstance(expect, dict):
        return data
    own = {key: value for key, value in data.items() if _is_golden_key(key, value)}
    checks = {
        key: value for key, value in expect.items() if _is_expect_key(key, value, has_events="events" in own)
    }
    if not own and not checks:
        return data
    golden = {key: value for key, value in data.items() if key not in own}
    expect = {
        key: value
        for key, value in expect.items()
        if key not in checks and not (key in _LIST_KEYS and value == [])
    }
    if register := checks.get("register"):
        rubrics = expect.get("rubric", [])
        rubric = f"Whenever the agent addresses the caller, it does so {_REGISTERS[register]}."
        expect["rubric"] = [*rubrics, rubric] if isinstance(rubrics, list) else [rubrics, rubric]
    unsupported = [{"name": "grounded", "reason": _GROUNDED}] if checks.get("grounded") else []
    if checks.get("replies") is not None:
        unsupported.append({"name": "replies", "reason": _REPLIES})
    if own.get("events") and not golden.get("input"):
        golden["input"] = [_WAIT_FOR_EVENTS]
    added = {
        "unsupported_setup": [key for key in _SETUP_KEYS if own.get(key)],
        "unsupported_checks": unsupported,
    }
    return golden | {"expect": expect} | {key: value for key, value in added.items() if value}


def _is_golden_key(key: str, value: Any) -> bool:
    match key:
        case "state":
            return isinstance(value, dict)
        case "memory":
            return isinstance(value, list) and all(isinstance(fact, str) for fact in value)
        case "events":
            return isinstance(value, list) and all(
                isinstance(each, dict) and "name" in each for each in value
            )
        case "today":
            return value is None or re.fullmatch(r"\d{4}-\d\d-\d\d", str(value)) is not None
        case "promoted_from":
            return value is None or isinstance(value, str)
    return False


def _is_expect_key(key: str, value: Any, *, has_events: bool) -> bool:
    """A plugin's judge keeps its name. Without events, `replies` is the golden's own key in the wrong place."""
    if key not in ("grounded", "register", "replies") or takes_settings(key):
        return False
    if key == "register":
        return value in (None, *_REGISTERS)
    return isinstance(value, bool | None) and (key == "grounded" or has_events)

"""The other shapes in which a golden may be written, each turned into the plain one."""

import re
from pathlib import Path
from typing import Any

from linesim.scenarios.documents import referenced_data
from linesim.scenarios.expect import Expect
from linesim.scenarios.history import Message, role_of
from linesim.userfiles.document import Document, Place, plain_key
from linesim.userfiles.references import is_reference, path_of, text_of
from linesim.userfiles.text import FileError
from linesim.userfiles.values import listed

_JUDGES = {field.alias or name for name, field in Expect.model_fields.items()}
_SPEAKER = re.compile(r"\s*(\w+):\s+(.*)")


def plain_golden(data: dict[str, Any], document: Document, place: Place, folder: Path) -> dict[str, Any]:
    keys = {plain_key(key): key for key in data}
    if "assert" in keys:
        data = {
            **data,
            keys["assert"]: [_with_content(each, folder) for each in listed(data[keys["assert"]])],
        }
    if "history" in keys:
        history = referenced_data(data[keys["history"]], folder, "history")
        history = history.get("messages", history) if isinstance(history, dict) else history
        data = {**data, keys["history"]: history}
        if "input" not in keys and isinstance(history, list) and history:
            data |= _next_reply_only(
                history, keys["history"], document, (*place, "history", len(history) - 1)
            )
    elif "transcript" in keys and "input" not in keys:
        data = _replay(data, keys, document, place)
    return data


def _with_content(assertion: Any, folder: Path) -> Any:
    """A file:// value stands for the file's content, but for a Python assertion, which runs it."""
    if not isinstance(assertion, dict) or not is_reference(assertion.get("value")):
        return assertion
    value: str = assertion["value"]
    if str(assertion.get("type")).endswith("python"):
        if not path_of(value.partition(".py:")[0].removesuffix(".py") + ".py", folder).is_file():
            raise FileError(path_of(value, folder), None, "there is no such file for the Python assertion.")
        return assertion
    is_data = value.lower().endswith((".json", ".yaml", ".yml"))
    return assertion | {
        "value": referenced_data(value, folder, "value") if is_data else text_of(value, folder).strip()
    }


def _next_reply_only(history: list[Any], key: str, document: Document, place: Place) -> dict[str, Any]:
    last = document.read(Message, history[-1], place)
    if last.role != "user":
        raise document.error(place, 'a history with no "input" ends with the caller, so that a reply is due.')
    return {key: history[:-1], "input": [{"say": last.content}]}


def _replay(
    data: dict[str, Any], keys: dict[str | int, str], document: Document, place: Place
) -> dict[str, Any]:
    """A fixture: what a real caller said, and the structured result that should have come of it."""
    rest = {key: value for key, value in data.items() if plain_key(key) not in ("transcript", "expect")}
    outcome, transcript = data.get(keys.get("expect", "")), data[keys["transcript"]]
    if not isinstance(outcome, dict):
        raise document.error(
            (*place, "expect"), 'a fixture needs "expect": the outcome, as a set of keys and values.'
        )
    for key in outcome:
        if plain_key(key) in _JUDGES:
            cause = f'"{key}" is a judge, but all of a fixture\'s "expect" is its outcome.'
            raise document.error(
                (*place, "expect", key), f'{cause} To use judges, write "input" for "transcript".'
            )
    lines = transcript.splitlines() if isinstance(transcript, str) else listed(transcript)
    steps = [{"say": said} for line in lines if (said := _callers(line)) not in (None, "")]
    return {**rest, "input": steps, "expect": {"outcome": outcome}, "replies": False}


def _callers(line: Any) -> Any:
    """A line may name its speaker. The agent's are left out."""
    if isinstance(line, dict) and len(line) == 1:
        line = "{}: {}".format(*next(iter(line.items())))
    found = _SPEAKER.fullmatch(line) if isinstance(line, str) else None
    if found and role_of(found[1]) in ("user", "assistant"):
        return found[2] if role_of(found[1]) == "user" else None
    return line.strip() if isinstance(line, str) else line

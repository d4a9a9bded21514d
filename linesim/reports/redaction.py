"""Redacts secrets from what a report shows.

Records were redacted when they were stored. A report is made to be passed on, so it redacts them again, with
today's secrets, and also removes the agent's own secret fields, which an earlier release quoted in its reasons.
"""

import contextlib
import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel

from linesim.config.project import Project
from linesim.config.secrets import REDACTED, Secrets
from linesim.errors import LinesimError
from linesim.record.call import CallRecord, CallSummary
from linesim.record.log import AgentLog
from linesim.record.reader import open_call
from linesim.record.redaction import other_wordings, redact_reasons, secret_values, without_secret_fields
from linesim.record.store import call_folder
from linesim.record.turn import Turn
from linesim.reports.text import printable

Redact = Callable[[str], str]
_Model = TypeVar("_Model", bound=BaseModel)

# These fields name files and choose what is drawn, so a secret that happens to spell one must not change them.
_STRUCTURAL_FIELDS = {
    *("id", "call", "verdict", "speaker", "kind", "mode", "cause", "dial_cause"),
    *("vary", "measure", "before", "after", "ended_by"),
}
_ALREADY_REDACTED = re.compile(rf'{re.escape(REDACTED)}|"{re.escape(REDACTED)}"(?!, expected)')
_STRING = r'"(?:[^"\\]|\\.?)*+(?:"|$)'  # A judge shortens a long value, so a string may lack its end.
_QUOTATIONS = [
    (re.compile(field), re.compile(value, re.DOTALL))
    for field, value in (
        # This matches a judge's comparison, such as: login.password is "a", expected "b"
        (
            r"(?<![\w.\[\]-])([\w.\[\]-]++) (?:is missing \(expected|is|lacks|also has) ",
            rf'(?=["\[{{]|(?:-?[\d.]+|null|true|false)(?:, expected|\)))(?:{_STRING}|[^";)])*',
        ),
        # This matches JSON within a JSON string, up to the end of the text.
        (r'"([^"\\]{1,100}+)\\+": ?', r".+"),
        # This matches JSON. A list or an object is taken to run to the end of the text.
        (r'"([^"\\]{1,100}+)": ?', rf"{_STRING}|-?[\d.]+|[\[{{].*"),
    )
]


def project_secrets(project: Project) -> Secrets:
    """Return the project's secrets, with those of every agent and trunk, which a run learns only as it calls."""
    for kind, parts in (("agents", project.config.agents), ("trunks", project.config.trunks)):
        for name, part in parts.items():
            project.secrets.register_from(part.model_dump())
            with contextlib.suppress(LinesimError):
                project.secrets.register_from(project.expand_variables(part, (kind, name)).model_dump())
    return project.secrets


def redact_model(model: _Model, secrets: Secrets) -> _Model:
    """Remove the project's secrets, and the secret fields that a text quotes, from a model in place."""
    # The calls of a run repeat most of their texts.
    redact = lru_cache(4096)(lambda text: printable(secrets.redact(without_quoted_secrets(text))))
    return _map_strings(model, redact)


def open_redacted_call(
    call: CallSummary, folder: Path, secrets: Secrets, quoting: Iterable[BaseModel]
) -> CallSummary:
    """Return the call's own record, or `call` if it has none. Of the record's text, only the log may be shown.

    The secrets in that log are also removed from `call`, and from the models that may be `quoting` it.
    """
    with contextlib.suppress(LinesimError):
        record = open_call(call_folder(folder, call.id))
        if record.log is not None:
            redact_reasons(call.checks, record.log)
            redact = log_redactor(record.log, record.turns)
            for model in (call, redact_model(record.log, secrets), *quoting):
                _map_strings(model, redact)
        return record
    return call


def redacted_record(record: CallRecord, redact: Redact) -> CallRecord:
    """Return a copy without the agent's secrets in its log, its golden, its turns or any reason."""
    data = record.model_dump(mode="json")
    for part in ("log", "persona"):
        data[part] = redacted_data(without_secret_fields(data[part]), redact)
    data["golden"] = redacted_data(_golden_without_secret_fields(data["golden"]), redact)
    copy = CallRecord.model_validate(data)
    for checks in (copy.checks, *(each.checks for each in copy.earlier)):
        redact_reasons(checks, record.log)
    return _map_strings(copy, redact)


def redacted_data(data: Any, redact: Redact) -> Any:
    """Return plain data with `redact` applied to each string among its values."""
    if isinstance(data, dict):
        return {key: redacted_data(value, redact) for key, value in data.items()}
    if isinstance(data, list):
        return [redacted_data(value, redact) for value in data]
    return redact(data) if isinstance(data, str) else data


def log_redactor(log: AgentLog | None, turns: Iterable[Turn] = ()) -> Redact:
    """Return a function that redacts quoted secret fields, and this log's secret values wherever they recur."""
    secrets = Secrets({})
    for value in secret_values(log):
        secrets.register(value)
    for wording in list(other_wordings(turns, secrets.redact)):
        secrets.register(wording)
    return lambda text: secrets.redact(without_quoted_secrets(text))


def without_quoted_secrets(text: str) -> str:
    """Return the text without the values of the secret fields that it quotes."""
    for field, value in _QUOTATIONS:
        parts, end = [], 0
        for found in field.finditer(text):
            at = found.end()
            is_done = at <= end or _ALREADY_REDACTED.match(text, at)
            if not is_done and _is_secret(found[1]) and (quoted := value.match(text, at)):
                parts += [text[end:at], REDACTED]
                end = quoted.end()
        text = "".join([*parts, text[end:]])
    return text


def _is_secret(path: str) -> bool:
    return REDACTED in without_secret_fields(dict.fromkeys(re.split(r"[.\[]", path), "")).values()


def _golden_without_secret_fields(data: Any) -> Any:
    """Redact only the expected arguments and outcomes, so that the golden stays valid."""
    if isinstance(data, dict):
        return {
            key: without_secret_fields(value)
            if key in ("args", "outcome")
            else _golden_without_secret_fields(value)
            for key, value in data.items()
        }
    return [_golden_without_secret_fields(value) for value in data] if isinstance(data, list) else data


def _map_strings(model: _Model, change: Redact) -> _Model:
    """Apply `change` to each string in a model, in place."""
    for name, value in model:
        if value and name not in _STRUCTURAL_FIELDS and (changed := _map_value(value, change)) is not value:
            setattr(model, name, changed)
    return model


def _map_value(value: Any, change: Redact) -> Any:
    if isinstance(value, str):
        return value if (changed := change(value)) == value else changed
    if isinstance(value, BaseModel):
        return value if value.model_config.get("frozen") else _map_strings(value, change)
    if isinstance(value, list):
        value[:] = [_map_value(each, change) for each in value]
    elif isinstance(value, dict):
        return {_map_value(key, change): _map_value(each, change) for key, each in value.items()}
    return value

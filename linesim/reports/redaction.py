"""Redacts the agent's own secrets from a report's text, such as the reasons in a run of an earlier release.

Records as a report takes them. They were struck when stored, and are again with today's secrets.

Evidence is made to be handed on, so it is struck again, and harder than a run's own folder.
"""

import contextlib
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel

from linesim.config.project import Project
from linesim.config.secrets import REDACTED, Secrets
from linesim.errors import LinesimError
from linesim.record.call import CallRecord, CallSummary
from linesim.record.control import is_running
from linesim.record.log import AgentLog
from linesim.record.reader import open_call, open_run
from linesim.record.redaction import redact_reasons, secret_values, without_secret_fields
from linesim.record.run import Run
from linesim.record.store import call_folder
from linesim.reports.text import printable
from linesim.runs.modes.soak.verdict import recount

Redact = Callable[[str], str]

_ALREADY_REDACTED = re.compile(rf'{re.escape(REDACTED)}|"{re.escape(REDACTED)}"(?!, expected)')
_STRING = r'"(?:[^"\\]|\\.?)*+(?:"|$)'  # A judge shortens a long value, so a string may lack its end.
_QUOTATIONS = [
    (re.compile(field), re.compile(value, re.DOTALL))
    for field, value in (
        # A judge's comparison: login.password is "a", expected "b"
        (
            r"(?<![\w.\[\]-])([\w.\[\]-]++) (?:is missing \(expected|is|lacks|also has) ",
            rf'(?=["\[{{]|(?:-?[\d.]+|null|true|false)(?:, expected|\)))(?:{_STRING}|[^";)])*',
        ),
        # JSON within a JSON string. The value's end is not looked for.
        (r'"([^"\\]{1,100}+)\\+": ?', r".+"),
        # JSON. The end of a list or an object is not looked for.
        (r'"([^"\\]{1,100}+)": ?', rf"{_STRING}|-?[\d.]+|[\[{{].*"),
    )
]

ModelT = TypeVar("ModelT", bound=BaseModel)

# These name files and choose what is drawn. A secret that happens to spell one must not change them.
_OURS = {
    *("id", "call", "verdict", "speaker", "kind", "mode", "cause"),
    *("vary", "measure", "before", "after", "ended_by"),
}


def without_quoted_secrets(text: str) -> str:
    """Returns the text without the values of the secret fields that it quotes."""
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


def log_redactor(log: AgentLog | None) -> Redact:
    """Returns a function that also redacts the values of this log's secret fields wherever they recur."""
    secrets = Secrets({})
    for value in secret_values(log):
        secrets.register(value)
    return lambda text: secrets.redact(without_quoted_secrets(text))


def redacted_data(data: Any, redact: Redact) -> Any:
    """Returns plain data with `redact` applied to each string among its values."""
    if isinstance(data, dict):
        return {key: redacted_data(value, redact) for key, value in data.items()}
    if isinstance(data, list):
        return [redacted_data(value, redact) for value in data]
    return redact(data) if isinstance(data, str) else data


def open_finished_run(folder: Path) -> Run:
    """Opens a run that is over. One that died, and has no journal to be closed by, is marked as interrupted."""
    run = open_run(folder)
    if is_running(folder):
        raise LinesimError(
            f"The run {run.id} is still going on. Wait for it, or follow it with `linesim watch`."
        )
    run.placed = len(run.calls)
    if run.finished is None:
        run.interrupted = True
        run.verdict = "broken" if run.verdict == "broken" else "not_judged"
    if run.soak is not None and run.soak.ended is None:
        recount(run, folder)
    return run


def run_with_calls(run: Run, calls: list[CallSummary]) -> Run:
    """Returns a copy of the run that says nothing of its other calls, except in its verdict and its count."""
    if len(calls) == len(run.calls):
        return run
    ids = {call.id for call in calls}
    blames = [blame for blame in run.blames if blame.call in ids]
    part = run.model_copy(
        update={"calls": calls, "blames": blames, "margins": [], "baseline": None, "soak": None}
    )
    part.settle({})
    part.verdict = run.verdict
    return part


def redact_model(model: ModelT, known: Secrets) -> ModelT:
    """Takes the project's secrets, and secret fields that a text quotes, out of a model, in place."""
    return map_strings(model, lambda text: printable(known.redact(without_quoted_secrets(text))))


def map_strings(model: ModelT, change: Redact) -> ModelT:
    """Applies `change` to each text in a model, in place."""
    for name, value in model:
        if value and name not in _OURS and (clean := _map_value(value, change)) is not value:
            setattr(model, name, clean)
    return model


def _map_value(value: Any, change: Redact) -> Any:
    if isinstance(value, str):
        return value if (clean := change(value)) == value else clean
    if isinstance(value, BaseModel):
        return value if value.model_config.get("frozen") else map_strings(value, change)
    if isinstance(value, list):
        value[:] = [_map_value(each, change) for each in value]
    elif isinstance(value, dict):
        return {_map_value(key, change): _map_value(each, change) for key, each in value.items()}
    return value


def open_redacted_call(
    call: CallSummary, folder: Path, known: Secrets, quoting: Iterable[BaseModel] = ()
) -> CallSummary:
    """Returns the call's own record where it has one. Of the record's text, only the log is for showing.

    The secrets in that log are also taken out of `call`, and out of the models that may be `quoting` it.
    """
    with contextlib.suppress(LinesimError):
        record = open_call(call_folder(folder, call.id))
        if record.log is not None:
            redact_reasons(call.checks, record.log)
            redact = log_redactor(record.log)
            for model in (call, redact_model(record.log, known), *quoting):
                map_strings(model, redact)
        return record
    return call


def project_secrets(project: Project) -> Secrets:
    """With those of every agent and trunk, which a run would have learnt as it called them."""
    for kind, parts in (("agents", project.config.agents), ("trunks", project.config.trunks)):
        for name, part in parts.items():
            project.secrets.register_from(part.model_dump())
            with contextlib.suppress(LinesimError):
                project.secrets.register_from(project.expand_variables(part, (kind, name)).model_dump())
    return project.secrets


def redacted_record(record: CallRecord, redact: Redact) -> CallRecord:
    """Returns a copy without the agent's secrets in its log, its golden, its turns or any reason."""
    data = record.model_dump(mode="json")
    for part in ("log", "persona"):
        data[part] = redacted_data(without_secret_fields(data[part]), redact)
    data["golden"] = redacted_data(_golden_without_secret_fields(data["golden"]), redact)
    copy = CallRecord.model_validate(data)
    for checks in (copy.checks, *(each.checks for each in copy.earlier)):
        redact_reasons(checks, record.log)
    return map_strings(copy, redact)


def _golden_without_secret_fields(data: Any) -> Any:
    """Only what is expected of arguments and outcomes is touched, so that the golden stays valid."""
    if isinstance(data, dict):
        return {
            key: without_secret_fields(value)
            if key in ("args", "outcome")
            else _golden_without_secret_fields(value)
            for key, value in data.items()
        }
    return [_golden_without_secret_fields(value) for value in data] if isinstance(data, list) else data

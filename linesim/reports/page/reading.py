"""Records as a report takes them. They were struck when stored, and are again with today's secrets."""

import contextlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel

from linesim.config.secrets import Secrets
from linesim.errors import LinesimError
from linesim.record.call import CallSummary
from linesim.record.control import is_running
from linesim.record.redaction import redact_reasons
from linesim.record.run import Run
from linesim.record.store import call_folder
from linesim.record.stored import open_call, open_run
from linesim.reports.redaction import Redact, redaction_for, without_quoted_secrets
from linesim.reports.text import printable
from linesim.runs.soak.recount import recount

ModelT = TypeVar("ModelT", bound=BaseModel)

# These name files and choose what is drawn. A secret that happens to spell one must not change them.
_OURS = {
    *("id", "call", "verdict", "speaker", "kind", "mode", "cause"),
    *("vary", "measure", "before", "after", "ended_by"),
}


def whole_run(folder: Path) -> Run:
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


def with_only(run: Run, calls: list[CallSummary]) -> Run:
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


def struck(model: ModelT, known: Secrets) -> ModelT:
    """Takes the project's secrets, and secret fields that a text quotes, out of a model, in place."""
    return rewritten(model, lambda text: printable(known.strike(without_quoted_secrets(text))))


def rewritten(model: ModelT, change: Redact) -> ModelT:
    """Applies `change` to each text in a model, in place."""
    for name, value in model:
        if value and name not in _OURS and (clean := _rewritten(value, change)) is not value:
            setattr(model, name, clean)
    return model


def _rewritten(value: Any, change: Redact) -> Any:
    if isinstance(value, str):
        return value if (clean := change(value)) == value else clean
    if isinstance(value, BaseModel):
        return value if value.model_config.get("frozen") else rewritten(value, change)
    if isinstance(value, list):
        value[:] = [_rewritten(each, change) for each in value]
    elif isinstance(value, dict):
        return {_rewritten(key, change): _rewritten(each, change) for key, each in value.items()}
    return value


def fullest(
    call: CallSummary, folder: Path, known: Secrets, quoting: Iterable[BaseModel] = ()
) -> CallSummary:
    """Returns the call's own record where it has one. Of the record's text, only the log is for showing.

    The secrets in that log are also taken out of `call`, and out of the models that may be `quoting` it.
    """
    with contextlib.suppress(LinesimError):
        record = open_call(call_folder(folder, call.id))
        if record.log is not None:
            redact_reasons(call.checks, record.log)
            redact = redaction_for(record.log)
            for model in (call, struck(record.log, known), *quoting):
                rewritten(model, redact)
        return record
    return call

"""Records as a report takes them. They were struck when stored, and are again with today's secrets."""

import contextlib
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel

from linesim.config.secrets import Secrets
from linesim.errors import LinesimError
from linesim.record.call import CallSummary
from linesim.record.store import call_folder
from linesim.record.stored import open_call
from linesim.reports.text import printable

ModelT = TypeVar("ModelT", bound=BaseModel)

# These name files and choose what is drawn. A secret that happens to spell one must not change them.
_OURS = {"id", "call", "verdict", "speaker", "kind", "mode", "cause", "vary", "measure", "before", "after"}


def struck(model: ModelT, known: Secrets) -> ModelT:
    """Changes it in place."""
    for name, value in model:
        if value and name not in _OURS and (clean := _struck(value, known)) is not value:
            setattr(model, name, clean)
    return model


def _struck(value: Any, known: Secrets) -> Any:
    if isinstance(value, str):
        return value if (clean := printable(known.strike(value))) == value else clean
    if isinstance(value, BaseModel):
        return value if value.model_config.get("frozen") else struck(value, known)
    if isinstance(value, list):
        value[:] = [_struck(each, known) for each in value]
    elif isinstance(value, dict):
        return {_struck(key, known): _struck(each, known) for key, each in value.items()}
    return value


def fullest(call: CallSummary, folder: Path, known: Secrets) -> CallSummary:
    """Its own record where it has one. Calls from Python have none. Of its text, only the log is for showing."""
    with contextlib.suppress(LinesimError):
        record = open_call(call_folder(folder, call.id))
        record.log = record.log and struck(record.log, known)
        return record
    return call

"""Checks what a program passes, by the rules that hold for a golden."""

import contextlib
import os
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from linesim.config.project import Project
from linesim.errors import LinesimError
from linesim.line.conditions import Line
from linesim.scenarios.golden import Step
from linesim.userfiles.output import AUDIO_KINDS, check_output
from linesim.userfiles.validation import validation_message

_LONGEST_WAIT_MS = 600_000


def step_of(action: str, value: object, **more: Any) -> Step:
    try:
        return Step.model_validate({action: value} | {key: v for key, v in more.items() if v is not None})
    except ValidationError as failure:
        error = failure.errors()[0]
        what = "after_ms" if error["loc"] == ("after",) else f"{action}()"
        raise LinesimError(f"{what}: {validation_message(error)}") from None


def check_wait(name: str, value: object, least_ms: int) -> None:
    if not isinstance(value, int | float) or not least_ms <= value <= _LONGEST_WAIT_MS:
        raise LinesimError(f"{name} is {value!r}. Give milliseconds, from {least_ms} to {_LONGEST_WAIT_MS}.")


def line_of(project: Project, line: object) -> Line:
    if isinstance(line, str):
        return project.line(line)
    if line is not None and not isinstance(line, Line):
        raise LinesimError(f"line is {line!r}. Give a linesim.Line, or the name of one.")
    return line or Line()


def writable_wav(recording: str | os.PathLike[str]) -> Path:
    path = Path(recording).absolute()
    if path.suffix.lower() != ".wav" or path.is_dir():
        raise LinesimError(f"recording is {path}. Give the path of a file that ends in .wav.")
    check_output(path, AUDIO_KINDS[".wav"])
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
    if not path.parent.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise LinesimError(f"Cannot write {path}. Give the recording another place.")
    return path

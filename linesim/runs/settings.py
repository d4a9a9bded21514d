"""Lays a run's options over the settings and the lines of linesim.toml."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from linesim.config.model import RunConfig
from linesim.config.options import flag
from linesim.config.project import Project
from linesim.errors import LinesimError
from linesim.line.conditions import LINE_SETTINGS, Line, missing_prerequisite, parse_setting
from linesim.record.run import Run
from linesim.userfiles.validation import validation_message

MAX_LINES = 200
SINGLE_CALL_SETTINGS = {"iterations": 1, "concurrency": 1, "recognise": 1}
"""With these, a call is placed once, timed in full and transcribed, whatever load linesim.toml sets."""


def resolve_lines(
    project: Project, names: Sequence[str], flags: dict[str, str], usual: Line | None = None
) -> list[Line]:
    """Return each named line with the flags laid over it. A flag with a list gives a line for each value."""
    bases = [project.line(name.strip()) for each in names for name in each.split(",")] or [usual or Line()]
    choices = [
        [(name, text, _parse_value(name, text)) for text in _split_values(name, flags[name])]
        for name in flags
    ]
    combinations = list(itertools.islice(itertools.product(bases, *choices), MAX_LINES + 1))
    if len(combinations) > MAX_LINES:
        raise LinesimError(f"The lists make over {MAX_LINES} lines. Shorten them.")
    varied = {choice[0][0] for choice in choices if len(choice) > 1}
    lines = [_build_line(base, settings, varied) for base, *settings in combinations]
    for name in flags:
        if all(needed := [missing_prerequisite(name, line) for line in lines]):
            raise LinesimError(f"{flag(name)} does nothing by itself. Add {flag(str(needed[0]))}.")
    return list({line.label: line for line in lines}.values())


def _split_values(name: str, text: str) -> list[str]:
    return (
        [text]
        if name in ("noise", "capture") and Path(text).is_file()
        else [part.strip() for part in text.split(",")]
    )


def _parse_value(name: str, text: str) -> Any:
    try:
        return parse_setting(name, text)
    except ValueError as error:
        raise LinesimError(f"{flag(name)} {text}: {error}") from None


def _build_line(base: Line, settings: Sequence[tuple[str, str, Any]], varied: set[str]) -> Line:
    """Build one line. In a matrix, its name has the settings that differ from line to line."""
    apart = [f"{name.replace('_', ' ')} {text}" for name, text, _ in settings if name in varied]
    name = ", ".join([*filter(None, [base.name]), *apart]) or None
    return replace(base, name=name, **{LINE_SETTINGS[setting]: value for setting, _, value in settings})


def stored_settings(project: Project, run: Run) -> dict[str, Any]:
    """Return the settings that a run had. One with a redacted secret is taken from linesim.toml again."""
    current = project.config.run.model_dump(mode="json")
    return {
        name: current[name]
        if name in current and project.secrets.redact_all(current[name]) == value
        else value
        for name, value in run.setup.settings.items()
    }


def with_settings(project: Project, flags: dict[str, Any]) -> Project:
    """Return the project with these keys under `[run]` overridden."""
    try:
        run = RunConfig.model_validate(project.config.run.model_dump(exclude_unset=True) | flags)
    except ValidationError as failure:
        error = failure.errors()[0]
        name = str(error["loc"][0])
        raise LinesimError(f"{flag(name)} {flags[name]}: {validation_message(error)}") from None
    return replace(project, config=project.config.model_copy(update={"run": run}))

"""Turns flags into settings. A flag overrides linesim.toml."""

from dataclasses import replace
from typing import Any

from pydantic import ValidationError

from linesim.cli.options import flag, parsed
from linesim.config.model import RunConfig
from linesim.config.project import Project
from linesim.errors import LinesimError
from linesim.line.conditions import Line, parse_codec, parse_noise, parse_snr
from linesim.userfiles.document import cause_of
from linesim.userfiles.values import share

_LINE_FLAGS = {
    "background_noise": ("snr_db", parse_snr),
    "noise": ("noise", parse_noise),
    "packet_loss": ("packet_loss", share),
    "codec": ("codec", parse_codec),
}


def line_of(flags: dict[str, Any]) -> Line:
    fields: dict[str, Any] = {}
    for name, value in flags.items():
        field, parse = _LINE_FLAGS[name]
        fields[field] = parsed(name, value, parse)  # type: ignore[arg-type]
    if "noise" in fields and "snr_db" not in fields:
        raise LinesimError("--noise says what plays, but not how loud. Add --background-noise, such as 12.")
    return Line(**fields)


def with_run_flags(project: Project, flags: dict[str, Any]) -> Project:
    try:
        run = RunConfig.model_validate(project.config.run.model_dump() | flags)
    except ValidationError as failure:
        error = failure.errors()[0]
        name = str(error["loc"][0])
        raise LinesimError(f"{flag(name)} {flags[name]}: {cause_of(error)}") from None
    return replace(project, config=project.config.model_copy(update={"run": run}))

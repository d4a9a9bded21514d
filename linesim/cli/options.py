"""Turns the table of run options into Typer parameters. Values stay text, so that linesim words their errors."""

import functools
import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from linesim.config.options import LINE_OPTIONS, OPTIONS, OUT, SETTINGS, Option

Command = Callable[..., None]

OUTPUT_OPTIONS = {
    option.name: option
    for option in (
        OUT,
        Option("json", "switch", None, "Print run.json, alone on standard output."),
        Option("junit", "path", "FILE", "Write JUnit XML."),
        Option("listen", "switch", None, "Play both sides live."),
        Option("tui", "switch", None, "Watch the calls in the terminal, as `linesim watch` does."),
        Option("daemon", "text", "URL", "Have the daemon at this address carry out the run."),
        Option("explain", "switch", None, "Place each broken call again, to find out why it broke."),
        Option("baseline", "text", "RUN", "Compare with this run, and fail on a regression."),
    )
}
"""The options that only the command line has, which say how a run is shown and where its results go."""

_OTHER_SPELLINGS = {"no_model_judge": ["--no-judge"]}


def option(help: str, metavar: str | None = None, *names: str, **limits: Any) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, show_default=False, **limits)


def shared(name: str) -> Any:
    """Return the Typer option for a row of the tables."""
    row = (OPTIONS | OUTPUT_OPTIONS)[name]
    # `RunConfig` checks the limits of settings, for flags and linesim.toml alike.
    limits = {} if name in SETTINGS else {"min": row.limits.get("ge"), "max": row.limits.get("le")}
    return option(row.help, row.metavar, row.flag, *_OTHER_SPELLINGS.get(name, ()), **limits)


AgentLog = Annotated[str | None, shared("agent_log")]
CallerVoice = Annotated[str | None, shared("caller_voice")]
Cluster = Annotated[str | None, shared("cluster")]
Explain = Annotated[bool, shared("explain")]
Json = Annotated[bool, shared("json")]
Seed = Annotated[int | None, shared("seed")]
Tts = Annotated[str | None, shared("tts")]


@dataclass(frozen=True)
class LineFlags:
    """The lines that were named, and the settings to lay over them."""

    names: list[str]
    values: dict[str, str]


def given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def with_options(*tables: Iterable[str]) -> Callable[[Command], Command]:
    """Replace the command's parameter `options` by these options. It gets the ones that were given, by name."""
    return lambda command: _expand(command, "options", [name for table in tables for name in table], dict)


def with_line_flags(command: Command) -> Command:
    """Replace the command's parameter `line` by the line's options, which it gets as one `LineFlags`."""
    return _expand(
        command, "line", ["line", *LINE_OPTIONS], lambda values: LineFlags(values.pop("line", []), values)
    )


def _expand(
    command: Command, parameter: str, names: list[str], collect: Callable[[dict[str, Any]], Any]
) -> Command:
    rows = [row for row in map((OPTIONS | OUTPUT_OPTIONS).__getitem__, names) if row.has_flag]

    @functools.wraps(command)
    def wrapper(**arguments: Any) -> None:
        values = {row.name: arguments.pop(row.name) for row in rows}
        chosen = {
            name: value for name, value in given(**values).items() if value is not False and value != []
        }
        command(**arguments, **{parameter: collect(chosen)})

    parameters = [
        new.replace(kind=new.KEYWORD_ONLY)
        for own in inspect.signature(command).parameters.values()
        for new in (map(_parameter, rows) if own.name == parameter else [own])
    ]
    wrapper.__dict__["__signature__"] = inspect.Signature(parameters)
    wrapper.__annotations__ = {each.name: each.annotation for each in parameters}
    return wrapper


def _parameter(row: Option) -> inspect.Parameter:
    types = {"switch": bool, "integer": int | None, "path": Path | None}
    kind: Any = list[str] | None if row.repeated else types.get(row.kind, str | None)
    default = False if row.kind == "switch" else None
    return inspect.Parameter(
        row.name,
        inspect.Parameter.KEYWORD_ONLY,
        default=default,
        annotation=Annotated[kind, shared(row.name)],
    )

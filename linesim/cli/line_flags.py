"""The flags that spoil a line, declared once for every command that takes them."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Any

import typer

from linesim.cli.options import given
from linesim.runs.flags import LINE_FLAGS, REPEATED_FLAGS, flag


@dataclass(frozen=True)
class LineFlags:
    names: list[str] = field(default_factory=list)
    values: dict[str, str] = field(default_factory=dict)

    @property
    def first(self) -> str | None:
        """One that was given, if any was."""
        return "--line" if self.names else next(map(flag, self.values), None)


def with_line_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Puts the flags in the place of the command's parameter `line`, which gets them as one `LineFlags`."""

    @functools.wraps(command)
    def gathering(line: list[str] | None, **arguments: Any) -> None:
        values = given(**{name: arguments.pop(name) for name in LINE_FLAGS})
        command(line=LineFlags(line or [], values), **arguments)

    added = [_parameter("line", list[str] | None, *REPEATED_FLAGS["line"])]
    added += [_parameter(name, str | None, *words) for name, words in LINE_FLAGS.items()]
    own = [each.replace(kind=each.KEYWORD_ONLY) for each in inspect.signature(command).parameters.values()]
    parameters = [new for each in own for new in (added if each.name == "line" else [each])]
    gathering.__dict__["__signature__"] = inspect.Signature(parameters)
    gathering.__annotations__ = {each.name: each.annotation for each in parameters}
    return gathering


def _parameter(name: str, kind: Any, metavar: str, words: str) -> inspect.Parameter:
    annotation = Annotated[kind, typer.Option(flag(name), metavar=metavar, help=words, show_default=False)]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)

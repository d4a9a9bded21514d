"""The flags that spoil a line, declared once for every command that takes them."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Any

import typer

from linesim.cli.options import given, spliced
from linesim.errors import LinesimError
from linesim.runs.flags import LINE_FLAGS, REPEATED_FLAGS, flag


@dataclass(frozen=True)
class LineFlags:
    names: list[str] = field(default_factory=list)
    values: dict[str, str] = field(default_factory=dict)

    def require_voice(self, spoken: bool) -> None:
        if not spoken and (first := "--line" if self.names else next(map(flag, self.values), None)):
            raise LinesimError(f"{first} spoils a real call. Add --voice to place one.")


def with_line_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Puts the flags in the place of the command's parameter `line`, which gets them as one `LineFlags`."""

    @functools.wraps(command)
    def gathering(line: list[str] | None, **arguments: Any) -> None:
        values = given(**{name: arguments.pop(name) for name in LINE_FLAGS})
        command(line=LineFlags(line or [], values), **arguments)

    added = [_parameter("line", list[str] | None, *REPEATED_FLAGS["line"])]
    added += [_parameter(name, str | None, *words) for name, words in LINE_FLAGS.items()]
    return spliced(gathering, command, "line", added)


def _parameter(name: str, kind: Any, metavar: str, words: str) -> inspect.Parameter:
    annotation = Annotated[kind, typer.Option(flag(name), metavar=metavar, help=words, show_default=False)]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)

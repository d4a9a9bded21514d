"""The flags that spoil a line, declared once for every command that takes them."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Any

import typer

from linesim.cli.options import flag, given

_FLAGS = {
    "background_noise": ("DB", "Noise this far under the caller: higher is cleaner; off."),
    "noise": ("KIND|FILE", "television (the default), babble, street, car, kitchen, white, or a recording."),
    "handset": ("KIND", "normal, quiet, muffled or speakerphone."),
    "echo": ("DB", "The agent's own voice returns this far down; off."),
    "echo_delay": ("MS", "How late the echo is (150)."),
    "codec": (
        "NAME",
        "pcmu, pcma, g722, opus, gsm, g726, amr-nb, amr-wb or g729 (the transport's usual one).",
    ),
    "packet_loss": ("SHARE", "The share of packets lost: 0.05 or 5%."),
    "loss_burst": ("N", "The mean number lost in a row (independent losses)."),
    "jitter": ("MS", "The standard deviation of the added delay."),
    "delay": ("MS", "The mean added delay: three times the jitter at least."),
    "outage": ("MS", "The line goes dead for this long, now and then."),
    "outage_every": ("MS", "The mean time between outages (10s)."),
}
_PRESETS = (
    "clean, landline, mobile, bad-mobile, speakerphone, car, cafe, bad-wifi, or a line from linesim.toml."
)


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
        values = given(**{name: arguments.pop(name) for name in _FLAGS})
        command(line=LineFlags(line or [], values), **arguments)

    added = [_parameter("line", list[str] | None, "NAME", _PRESETS)]
    added += [_parameter(name, str | None, *words) for name, words in _FLAGS.items()]
    own = [each.replace(kind=each.KEYWORD_ONLY) for each in inspect.signature(command).parameters.values()]
    parameters = [new for each in own for new in (added if each.name == "line" else [each])]
    gathering.__dict__["__signature__"] = inspect.Signature(parameters)
    gathering.__annotations__ = {each.name: each.annotation for each in parameters}
    return gathering


def _parameter(name: str, kind: Any, metavar: str, words: str) -> inspect.Parameter:
    annotation = Annotated[kind, typer.Option(flag(name), metavar=metavar, help=words, show_default=False)]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)

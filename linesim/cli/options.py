"""Options that commands share. Values arrive as text, so that our own parsers word the errors.

The flags that spoil a line, declared once for every command that takes them.
"""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import typer

from linesim.config.options import LINE_FLAGS, OTHER_FLAGS, REPEATED_FLAGS, RUN_FLAGS, SWITCHES, flag
from linesim.errors import LinesimError


def option(help: str, metavar: str | None = None, *names: str, **limits: Any) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, show_default=False, **limits)


def _shared(name: str) -> Any:
    metavar, words = (RUN_FLAGS | REPEATED_FLAGS | OTHER_FLAGS)[name]
    return option(words, metavar, flag(name))


Agent = Annotated[
    str | None, option("An address, a name from linesim.toml, demo, or demo:TRANSPORT.", "AGENT")
]
Agents = Annotated[list[str] | None, _shared("agent")]
AgentLog = Annotated[str | None, _shared("agent_log")]
SipStack = Annotated[str | None, _shared("sip_stack")]
Trace = Annotated[bool, option(SWITCHES["trace"], None, "--trace")]
Faults = Annotated[list[str] | None, _shared("fault")]

Grep = Annotated[str | None, option("Only goldens whose name matches.", "REGEX")]
Tags = Annotated[list[str] | None, _shared("tag")]
MaxCases = Annotated[int | None, typer.Option(min=1, metavar="N", help="Only the first N goldens.")]
Iterations = Annotated[int | None, _shared("iterations")]
PassRate = Annotated[str | None, _shared("pass_rate")]
Concurrency = Annotated[int | None, option("Calls at once (1; 2 for the demo agent).", "N")]
Seed = Annotated[int | None, _shared("seed")]
Tts = Annotated[str | None, _shared("tts")]
CallerVoice = Annotated[str | None, _shared("caller_voice")]
Stt = Annotated[str | None, _shared("stt")]
Recognise = Annotated[str | None, _shared("recognise")]

JudgeModel = Annotated[str | None, _shared("judge_model")]
NoModelJudge = Annotated[bool, option(SWITCHES["no_model_judge"], None, "--no-model-judge", "--no-judge")]
AllowMissing = Annotated[
    bool, option(SWITCHES["allow_missing_credentials"], None, "--allow-missing-credentials")
]
BlackBox = Annotated[bool, option(SWITCHES["black_box"], None, "--black-box")]
Prompt = Annotated[Path | None, option("The system prompt, for an agent that is a model.", "FILE")]
Listen = Annotated[bool, option("Play both sides live.", None, "--listen")]
Tui = Annotated[bool, option("Watch the calls in the terminal, as `linesim watch` does.", None, "--tui")]
Daemon = Annotated[str | None, option("Have the daemon at this address carry the run out.", "URL")]
Cluster = Annotated[str | None, option("Place the calls on the workers of this Dask scheduler.", "ADDRESS")]
Explain = Annotated[
    bool, option("Place each broken call again, to find out why it broke.", None, "--explain")
]
Baseline = Annotated[str | None, option("Compare with this run, and fail on a regression.", "RUN")]

Label = Annotated[str | None, _shared("label")]
Out = Annotated[Path | None, _shared("out")]
Json = Annotated[bool, option("Print run.json, alone on standard output.", None, "--json")]
Junit = Annotated[Path | None, option("Write JUnit XML.", "FILE")]


def judge_flags(no_model_judge: bool, allow_missing_credentials: bool) -> dict[str, Any]:
    return given(
        model_judge=False if no_model_judge else None,
        allow_missing_credentials=allow_missing_credentials or None,
    )


def given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def spliced(
    wrapper: Callable[..., None], command: Callable[..., None], name: str, added: list[inspect.Parameter]
) -> Callable[..., None]:
    """Shows Typer the command's parameters on its wrapper, with `added` in the place of the one called `name`."""
    own = inspect.signature(command).parameters.values()
    parameters = [
        new.replace(kind=new.KEYWORD_ONLY) for each in own for new in (added if each.name == name else [each])
    ]
    wrapper.__dict__["__signature__"] = inspect.Signature(parameters)
    wrapper.__annotations__ = {each.name: each.annotation for each in parameters}
    return wrapper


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

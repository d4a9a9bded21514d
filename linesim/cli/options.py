"""Options that commands share. Values arrive as text, so that our own parsers word the errors."""

from pathlib import Path
from typing import Annotated, Any

import typer

from linesim.runs.flags import OTHER_FLAGS, REPEATED_FLAGS, RUN_FLAGS, SWITCHES, flag


def _option(help: str, metavar: str | None = None, *names: str) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, show_default=False)


def _shared(name: str) -> Any:
    metavar, words = (RUN_FLAGS | REPEATED_FLAGS | OTHER_FLAGS)[name]
    return _option(words, metavar, flag(name))


Agent = Annotated[
    str | None, _option("An address, a name from linesim.toml, demo, or demo:TRANSPORT.", "AGENT")
]
Agents = Annotated[list[str] | None, _shared("agent")]
AgentLog = Annotated[str | None, _shared("agent_log")]
SipStack = Annotated[str | None, _shared("sip_stack")]
Trace = Annotated[bool, _option(SWITCHES["trace"], None, "--trace")]
Faults = Annotated[list[str] | None, _shared("fault")]

Grep = Annotated[str | None, _option("Only goldens whose name matches.", "REGEX")]
Tags = Annotated[list[str] | None, _shared("tag")]
MaxCases = Annotated[int | None, typer.Option(min=1, metavar="N", help="Only the first N goldens.")]
Iterations = Annotated[int | None, _shared("iterations")]
PassRate = Annotated[str | None, _shared("pass_rate")]
Concurrency = Annotated[int | None, _option("Calls at once (1; 2 for the demo agent).", "N")]
Seed = Annotated[int | None, _shared("seed")]
Tts = Annotated[str | None, _shared("tts")]
CallerVoice = Annotated[str | None, _shared("caller_voice")]
Stt = Annotated[str | None, _shared("stt")]

Label = Annotated[str | None, _shared("label")]
Out = Annotated[Path | None, _shared("out")]
Json = Annotated[bool, _option("Print run.json, alone on standard output.", None, "--json")]
Junit = Annotated[Path | None, _option("Write JUnit XML.", "FILE")]


def given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}

"""Options that commands share. Values arrive as text, so that our own parsers word the errors."""

from pathlib import Path
from typing import Annotated, Any

import typer


def _option(help: str, metavar: str | None = None, *names: str) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, show_default=False)


Agent = Annotated[
    str | None, _option("An address, a name from linesim.toml, demo, or demo:TRANSPORT.", "AGENT")
]
Agents = Annotated[
    list[str] | None,
    _option(
        "An address, a name from linesim.toml, demo, or demo:TRANSPORT. Repeat to compare.",
        "AGENT",
        "--agent",
    ),
]
AgentLog = Annotated[str | None, _option("The agent's log: a URL or path with {call_id} in it.", "WHERE")]
SipStack = Annotated[str | None, _option("What signals SIP calls: builtin, or pjsua2.", "NAME")]
Trace = Annotated[bool, _option("Keep the signalling, less its secrets.", None, "--trace")]
Faults = Annotated[list[str] | None, _option("Make the demo agent misbehave.", "NAME", "--fault")]

Grep = Annotated[str | None, _option("Only goldens whose name matches.", "REGEX")]
Tags = Annotated[
    list[str] | None, _option("Only goldens with this tag. Repeat for any of several.", "TAG", "--tag")
]
MaxCases = Annotated[int | None, typer.Option(min=1, metavar="N", help="Only the first N goldens.")]
Iterations = Annotated[int | None, _option("Calls for each golden, each with its own noise and losses.", "N")]
PassRate = Annotated[str | None, _option("The share of each golden's calls that must hold (100%).", "SHARE")]
Concurrency = Annotated[int | None, _option("Calls at once (1; 2 for the demo agent).", "N")]
Seed = Annotated[int | None, _option("Decides the noise and the losses (0).", "N")]
Tts = Annotated[str | None, _option("The speech synthesiser (piper).", "NAME")]
CallerVoice = Annotated[str | None, _option("A Piper voice's name, or its .onnx file.", "VOICE")]
Stt = Annotated[str | None, _option("The recogniser: whisper, or whisper:MODEL.", "NAME")]

Label = Annotated[str | None, _option("A name for the run.", "TEXT")]
Out = Annotated[Path | None, _option("The run's folder (.linesim/runs/RUN).", "DIR")]
Json = Annotated[bool, _option("Print run.json, alone on standard output.", None, "--json")]
Junit = Annotated[Path | None, _option("Write JUnit XML.", "FILE")]


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}

"""Options that commands share. Values arrive as text, so that our own parsers word the errors."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from linesim.errors import LinesimError

T = TypeVar("T")


def _option(help: str, metavar: str | None = None, *names: str) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, show_default=False)


Agent = Annotated[
    str | None, _option("An address, a name from linesim.toml, demo, or demo:TRANSPORT.", "AGENT")
]
AgentLog = Annotated[str | None, _option("The agent's log: a URL or path with {call_id} in it.", "WHERE")]
SipStack = Annotated[str | None, _option("What signals SIP calls: builtin, or pjsua2.", "NAME")]
Trace = Annotated[bool, _option("Keep the signalling, less its secrets.", None, "--trace")]
Faults = Annotated[list[str] | None, _option("Make the demo agent misbehave.", "NAME", "--fault")]

BackgroundNoise = Annotated[
    str | None, _option("Noise this far under the caller: higher is cleaner; off.", "DB")
]
Noise = Annotated[str | None, _option("television (the default), or a recording.", "KIND|FILE")]
PacketLoss = Annotated[str | None, _option("The share of packets lost: 0.05 or 5%.", "SHARE")]
Codec = Annotated[str | None, _option("pcmu, pcma or opus (the transport's usual one).", "NAME")]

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


def parsed(name: str, value: Any, parse: Callable[[Any], T]) -> T:
    try:
        return parse(value)
    except ValueError as error:
        raise LinesimError(f"{flag(name)} {value}: {error}") from None


def given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}

"""The command that places a call again, with the same noise and the same losses."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from linesim.config.model import RunConfig
from linesim.config.options import CALL_FLAGS, as_typed, flag
from linesim.config.project import Project
from linesim.errors import LinesimError
from linesim.line.acoustics import NOISE_KINDS
from linesim.line.conditions import LINE_SETTINGS, Line, missing_prerequisite
from linesim.line.measurement import RequestedLine
from linesim.record.call import CallRecord, CallSummary
from linesim.record.run import Setup
from linesim.runs.agents import is_demo
from linesim.userfiles.validation import normalise_key

_KEPT_SETTINGS = ("sip_stack", "tts", "caller_voice", "stt", "judge_model")
_KEPT_SWITCHES = ("black_box", "allow_missing_credentials")


@dataclass(frozen=True)
class Unrecorded:
    """What a run was given that the records of its calls do not hold."""

    lines: Sequence[Line] = ()
    """A record has only the name of a noise recording, and not its path."""
    flags: Sequence[str] = ()
    persona_flags: Sequence[str] = ()
    faults: Sequence[str] = ()
    default_agent: bool = False
    """Whether no agent was named, so that a promptfoo config's own providers were called."""

    @classmethod
    def of(cls, setup: Setup) -> "Unrecorded":
        """From what a stored run kept."""
        kept = {name: setup.settings.get(name) for name in _KEPT_SETTINGS}
        kept |= {"agent_log": setup.agent_log, "prompt": setup.prompt}
        kept |= {name: setup.settings.get(name) is True for name in _KEPT_SWITCHES}
        kept["no_model_judge"] = setup.settings.get("model_judge") is False
        return cls(flags=as_typed(kept), faults=setup.faults)


def recorded_line(project: Project, call: CallSummary, known: Sequence[Line] = ()) -> Line:
    """Raises `LinesimError` if its noise was a recording that cannot be found."""
    asked = call.line.asked
    line = Line(**asked.model_dump(exclude_none=True))
    if asked.noise is None or asked.noise in NOISE_KINDS:
        return line
    lines = [*known, *_written_lines(project, call), *map(project.line, project.config.lines)]
    paths = [Path(each.noise) for each in sorted(lines, key=lambda each: RequestedLine.of(each) != asked)]
    for path in [*paths, project.folder / "fixtures" / asked.noise, project.folder / asked.noise]:
        if path.name == asked.noise and path.is_file():
            return line.changed(noise=str(path.absolute()))
    raise LinesimError(f'The noise of that call, "{asked.noise}", cannot be found. Put it in fixtures/.')


def replay_arguments(project: Project, record: CallRecord, given: Unrecorded | None = None) -> list[str]:
    """What follows `linesim`. A later iteration comes only after those before it, so they are placed too."""
    if record.source is None:
        raise LinesimError("That call was placed from Python, and no file holds its steps.")
    given, source = given or Unrecorded(), _typed(project, project.folder / record.source)
    if record.persona is None:
        arguments = ["test", source, "--grep", _exactly(record.name)]
    else:
        arguments = ["simulate", "--persona", source, *given.persona_flags]
    if record.mode == "spoken" or (_can_be_named(project, record.agent) and not given.default_agent):
        arguments += ["--agent", record.agent]
    if is_demo(project, record.agent):
        arguments += [word for fault in given.faults for word in ("--fault", _as_met(fault, record))]
    if record.mode == "spoken":
        line = recorded_line(project, record, given.lines)
        arguments += ["--voice", *_line_flags(project, record, line), "--seed", str(record.seed)]
        arguments += _voice_flags(project, record)
    written = _written_settings(project)
    if record.mode == "spoken" and written.recognise < 1:
        arguments += ["--recognise", "100%"]
    if (record.iteration, written.iterations) != (1, 1):
        arguments += ["--iterations", str(record.iteration)]
    return [*arguments, *(given.flags if record.mode == "spoken" else _without_call_flags(given.flags))]


def _without_call_flags(words: Sequence[str]) -> Iterator[str]:
    """A written run refuses the flags that only a real call can use. Each is followed by its value, if any."""
    refused, is_kept = set(map(flag, CALL_FLAGS)), True
    for word in words:
        if word.startswith("--"):
            is_kept = word not in refused
        if is_kept:
            yield word


def _written_settings(project: Project) -> RunConfig:
    """Those that the command will start from: the project's own may have flags laid over them."""
    return RunConfig.model_validate(
        next((value for key, value in project.document.data.items() if normalise_key(key) == "run"), {})
    )


def _voice_flags(project: Project, record: CallRecord) -> list[str]:
    """`simulate` would take the persona's own voice, which a soak may not have used."""
    if record.voice is None or not {"tts", "voice"} & set(record.persona or {}):
        return []
    run = project.config.run
    return ["--tts", run.tts, "--caller-voice", run.caller_voice or record.voice]


def _as_met(fault: str, record: CallRecord) -> str:
    """`flaky` goes by the count of calls, and a replay is the demo agent's first."""
    was_mute = record.stopped is not None and record.stopped.cause == "silent"
    return "flaky=1" if fault.startswith("flaky") and was_mute else fault


def _can_be_named(project: Project, agent: str) -> bool:
    """A promptfoo config's own providers cannot."""
    return agent == "demo" or agent in project.config.agents or ":" in agent


def _exactly(name: str) -> str:
    return "^" + re.sub(r"[][\\.^$*+?{}|()]", r"\\\g<0>", name) + "$"


def _typed(project: Project, path: Path) -> str:
    """From where the project was found, and never taken for a flag."""
    text = os.path.normpath(path.absolute()) if project.folder.is_absolute() else os.path.relpath(path)
    return f"./{text}" if text.startswith("-") or text.lower() in NOISE_KINDS else text


def _own_line(call: CallSummary) -> str | dict[str, object] | None:
    if not isinstance(call, CallRecord):
        return None
    own: str | dict[str, object] | None = (call.persona or dict(call.golden)).get("line")
    return own


def _written_lines(project: Project, call: CallSummary) -> Iterator[Line]:
    if isinstance(call, CallRecord) and call.source and (own := _own_line(call)) is not None:
        with suppress(LinesimError):
            yield project.resolve_line(own, (project.folder / call.source).parent)


def _line_flags(project: Project, record: CallRecord, line: Line) -> list[str]:
    with suppress(LinesimError):
        if line.name is not None and project.line(line.name) == line:
            return ["--line", line.name]
    if line in _written_lines(project, record):
        return []
    values = {
        name: _value(project, name, getattr(line, field))
        for name, field in LINE_SETTINGS.items()
        if getattr(line, field) != getattr(Line(), field) and not missing_prerequisite(name, line)
    }
    if record.persona is not None and list(values) == ["packet_loss"]:  # or `simulate` adds the television
        values["background_noise"] = "off"
    own_would_show = _own_line(record) is not None and (record.persona is not None or not values)
    flags = [word for name, value in values.items() for word in (flag(name), value)]
    return ["--line", "clean"] * own_would_show + flags


def _value(project: Project, name: str, value: float | str) -> str:
    if isinstance(value, str):
        return _typed(project, Path(value)) if name == "noise" and value not in NOISE_KINDS else value
    return f"{value * 100:.12g}%" if name == "packet_loss" else f"{value:.15g}"

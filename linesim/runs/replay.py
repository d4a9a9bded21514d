"""Builds the command that places a call again, with the same noise and the same losses."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from linesim.config.callers import split_voices
from linesim.config.model import RunConfig
from linesim.config.options import OPTIONS, PERSONA_OPTIONS, as_arguments, flag
from linesim.config.project import Project
from linesim.config.spec import RunSpec
from linesim.errors import LinesimError
from linesim.line.acoustics import NOISE_KINDS
from linesim.line.conditions import LINE_SETTINGS, Line, missing_prerequisite
from linesim.line.measurement import RequestedLine
from linesim.record.call import CallRecord, CallSummary
from linesim.runs.agents import is_demo
from linesim.runs.callers import CallerAxes
from linesim.userfiles.validation import normalise_key

_CLEAN_LINE = Line()
_line_with = lru_cache(maxsize=64)(Line)  # A soak asks for every call, and a line is slow to validate.


def recorded_line(project: Project, call: CallSummary, known: Sequence[Line] = ()) -> Line:
    """Return the line that a call had. Raise `LinesimError` if its noise recording or capture cannot be found."""
    asked = call.line.asked
    line = _line_with(**asked.model_dump(exclude_none=True))
    names = {"noise": None if asked.noise in NOISE_KINDS else asked.noise, "capture": asked.capture}
    for field, name in ((field, name) for field, name in names.items() if name is not None):
        lines = [*known, *_golden_lines(project, call), *map(project.line, project.config.lines)]
        lines.sort(key=lambda each: RequestedLine.of(each) != asked)
        paths = [Path(getattr(each, field) or "") for each in lines]
        paths += [Path(asked.name or ""), project.folder / "fixtures" / name, project.folder / name]
        if (path := next((path for path in paths if path.name == name and path.is_file()), None)) is None:
            raise LinesimError(f'The {field} of that call, "{name}", cannot be found. Put it in fixtures/.')
        line = line.changed(**{field: str(path.absolute())})
    return line


def replay_arguments(
    project: Project, record: CallRecord, spec: RunSpec, lines: Sequence[Line] = ()
) -> list[str]:
    """Return the words after `linesim`. For a later iteration, the command places the earlier ones too.

    `lines` are the run's own, if they are known: a record has the name of a noise recording, but not its path.
    """
    if record.imported is not None:
        raise LinesimError(
            "That call was imported. Make it a golden with `linesim runs promote` to place it."
        )
    if record.source is None:
        raise LinesimError("That call was placed from Python, and no file holds its steps.")
    source = _typed_path(project, project.folder / record.source)
    if record.persona is None:
        arguments = ["test", source, "--grep", _exact_pattern(record.name)]
    else:
        arguments = ["simulate", "--persona", source, *as_arguments(PERSONA_OPTIONS, dict(spec))]
    # With no agent named, a promptfoo config's own providers were called. Format 1 did not always store that.
    unnamed = "agents" in spec.model_fields_set and not spec.agents
    if record.mode == "spoken" or (_can_be_named(project, record.agent) and not unnamed):
        arguments += ["--agent", record.agent]
    if is_demo(project, record.agent):
        arguments += [word for fault in spec.faults for word in ("--fault", _replayed_fault(fault, record))]
    if record.mode == "spoken":
        line = recorded_line(project, record, lines)
        arguments += ["--voice", *_line_flags(project, record, line), "--seed", str(record.seed)]
        spec = spec.changed(settings=spec.settings | _caller_settings(project, record, spec))
    written = _file_settings(project)
    if record.mode == "spoken" and written.recognise < 1:
        arguments += ["--recognise", "100%"]
    if (record.iteration, written.iterations) != (1, 1) or record.golden.iterations is not None:
        arguments += ["--iterations", str(record.iteration)]
    if (data := record.test_data) is not None:
        arguments += ["--today", data.today.isoformat()]
        if data.draws:
            arguments += ["--draws", ",".join(str(draw.index_in_pool) for draw in data.draws.values())]
    return [*arguments, *_repeated_options(spec, spoken=record.mode == "spoken")]


def _repeated_options(spec: RunSpec, *, spoken: bool) -> list[str]:
    options = {
        name: option
        for name, option in OPTIONS.items()
        if option.replay and (spoken or not option.needs_voice)
    }
    return as_arguments(options, dict(spec) | spec.settings)


def _file_settings(project: Project) -> RunConfig:
    """Return the settings in linesim.toml itself, without the flags that this run laid over them."""
    return RunConfig.model_validate(
        next((value for key, value in project.document.data.items() if normalise_key(key) == "run"), {})
    )


def _caller_settings(project: Project, record: CallRecord, spec: RunSpec) -> dict[str, str]:
    """Return the settings that give the call's one voice and pace, in place of the run's lists."""
    run, settings = project.config.run, {}
    asked = spec.settings.get("caller_voice", run.caller_voice)
    if record.voice is not None and {"tts", "voice"} & set(record.persona or {}):
        # `simulate` would take the persona's own voice, which a soak may not have used.
        settings = {"tts": spec.settings.get("tts", run.tts), "caller_voice": asked or record.voice}
    voice, pace = CallerAxes(split_voices(asked) if asked else []).profile_of(record)
    return settings | ({"caller_voice": voice} if voice else {}) | ({"pace": f"{pace:g}"} if pace else {})


def _replayed_fault(fault: str, record: CallRecord) -> str:
    """The fault `flaky` counts calls, so it must be set to hit the replay, which is the first call."""
    was_mute = record.stopped is not None and record.stopped.cause == "silent"
    return "flaky=1" if fault.startswith("flaky") and was_mute else fault


def _can_be_named(project: Project, agent: str) -> bool:
    """Return whether --agent can name the agent. It cannot name a promptfoo config's own providers."""
    return agent == "demo" or agent in project.config.agents or ":" in agent


def _exact_pattern(name: str) -> str:
    return "^" + re.sub(r"[][\\.^$*+?{}|()]", r"\\\g<0>", name) + "$"


def _typed_path(project: Project, path: Path) -> str:
    """Return the path as it must be typed here, so that it is not mistaken for a flag or a kind of noise."""
    text = os.path.normpath(path.absolute()) if project.folder.is_absolute() else os.path.relpath(path)
    return f"./{text}" if text.startswith("-") or text.lower() in NOISE_KINDS else text


def _own_line(call: CallSummary) -> str | dict[str, object] | None:
    if not isinstance(call, CallRecord):
        return None
    own: str | dict[str, object] | None = (call.persona or dict(call.golden)).get("line")
    return own


def _golden_lines(project: Project, call: CallSummary) -> Iterator[Line]:
    if isinstance(call, CallRecord) and call.source and (own := _own_line(call)) is not None:
        with suppress(LinesimError):
            yield project.resolve_line(own, (project.folder / call.source).parent)


def _line_flags(project: Project, record: CallRecord, line: Line) -> list[str]:
    with suppress(LinesimError):
        if line.name is not None and project.line(line.name) == line:
            return ["--line", line.name]
    if line in _golden_lines(project, record):
        return []
    values = {
        name: _value(project, name, getattr(line, field))
        for name, field in LINE_SETTINGS.items()
        if getattr(line, field) != getattr(_CLEAN_LINE, field) and not missing_prerequisite(name, line)
    }
    if record.persona is not None and list(values) == ["packet_loss"]:  # `simulate` would add a television.
        values["background_noise"] = "off"
    own_would_show = _own_line(record) is not None and (record.persona is not None or not values)
    flags = [word for name, value in values.items() for word in (flag(name), value)]
    return ["--line", "clean", *flags] if own_would_show else flags


def _value(project: Project, name: str, value: float | str) -> str:
    if isinstance(value, str):
        is_path = name == "capture" or (name == "noise" and value not in NOISE_KINDS)
        return _typed_path(project, Path(value)) if is_path else value
    return f"{value * 100:.12g}%" if name == "packet_loss" else f"{value:.15g}"

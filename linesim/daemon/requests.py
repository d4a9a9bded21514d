"""The body of a request for a run, and its translation into a `RunSpec`.

A request holds only names and numbers. Each name is looked up in the daemon's own project, and is never opened as a
path or dialled as an address.
"""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, create_model, model_validator

from linesim.config.callers import parse_pace_list, parse_voice_list
from linesim.config.options import MAX_TURNS, SETTINGS
from linesim.config.project import Project
from linesim.config.schedule import Schedule
from linesim.config.soak import SoakSettings
from linesim.config.spec import RunSpec
from linesim.errors import LinesimError, suggest_name
from linesim.line.acoustics import NOISE_KINDS
from linesim.line.conditions import LINE_SETTINGS, is_capture
from linesim.record.call import CallRecord
from linesim.runs.agents import is_demo
from linesim.runs.personas import persona_folders
from linesim.scenarios.documents import SUFFIXES
from linesim.scenarios.load import LoadedGolden, load_goldens, select_goldens
from linesim.transports.servers import DEMO_ADDRESSES
from linesim.userfiles.validation import as_list

Name = Annotated[str, Field(min_length=1, max_length=200, pattern=r"^[^\x00]*$")]
Names = Annotated[list[Name], Field(max_length=200)]


def _voice_names(value: Any) -> str:
    """Refuse a path before anything looks for it on the disk."""
    if not all(isinstance(each, str) and re.fullmatch(r"[\w, -]{1,4000}", each) for each in as_list(value)):
        raise ValueError(
            "the daemon opens no file that a request names, so give the names of voices or of sets. "
            "For a voice's file, set caller_voice under [run] in the daemon's linesim.toml."
        )
    return parse_voice_list(value)


_HTTP_SETTINGS = {option.target: option for option in SETTINGS.values() if option.http}
_SETTING_TYPES = {"switch": bool, "integer": Annotated[int, Field(ge=-(2**63), lt=2**63)]}
_SETTING_TYPES |= {
    "voices": Annotated[str, BeforeValidator(_voice_names, json_schema_input_type=str | list[str])],
    "paces": Annotated[
        str, BeforeValidator(parse_pace_list, json_schema_input_type=str | float | list[float])
    ],
}
_KEPT_IN_A_RERUN = {
    "faults",
    "turns",
    "judge",
    "llm",
    *(key for key, each in _HTTP_SETTINGS.items() if each.replay),
}
_UNUSED_KEYS = {
    "test": ("personas", "turns", "judge", "llm", "soak"),
    "simulate": ("goldens", "tags", "exclude_tags", "grep", "max_cases", "soak"),
    "soak": ("iterations", "pass_rate"),
}


if TYPE_CHECKING:
    _Settings = BaseModel
else:
    _Settings = create_model(
        "Settings",
        **{key: (_SETTING_TYPES.get(each.kind, Name) | None, None) for key, each in _HTTP_SETTINGS.items()},
    )


class RunRequest(_Settings):
    """A run to carry out. Each key means what the flag of the same name means, and is written the same way."""

    model_config = ConfigDict(
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        json_schema_extra={"examples": [{"voice": True, "tags": ["smoke"], "line": {"packet_loss": "5%"}}]},
    )

    kind: Literal["test", "simulate", "soak"] = "test"
    voice: bool = False
    label: Name | None = None
    agents: Names = Field(default=[], description="Names from the daemon's linesim.toml.")
    faults: Names = Field(default=[])

    goldens: Names = Field(default=[], description="Names of goldens in the daemon's goldens/.")
    tags: Names = Field(default=[])
    exclude_tags: Names = Field(default=[])
    grep: Name | None = None
    max_cases: int | None = Field(default=None, ge=1)
    personas: Names = Field(default=[], description="File names in the daemon's personas/, less the suffix.")
    turns: int | None = Field(default=None, ge=1, le=MAX_TURNS)
    judge: bool = False
    llm: Literal["none"] | None = None

    lines: Names = Field(default=[], description="Presets, or names from the daemon's linesim.toml.")
    line: dict[Name, Name] = Field(
        default={}, description="Laid over each line. `noise` is a kind, not a file."
    )

    soak: SoakSettings | None = Field(default=None, description='Units may be written: {"duration": "8h"}.')

    @model_validator(mode="after")
    def _fits_its_kind(self) -> Self:
        for name in _UNUSED_KEYS[self.kind]:
            if getattr(self, name) != RunRequest.model_fields[name].default:
                raise ValueError(f'"{name}" does nothing in a run of the kind "{self.kind}". Leave it out.')
        if self.kind == "simulate" and len(self.personas) != 1:
            raise ValueError('a run of the kind "simulate" has exactly one of "personas".')
        if (self.lines or self.line) and not self.voice and self.kind != "soak":  # A soak may turn it on.
            raise ValueError('a line degrades a real call. Add "voice": true to place one.')
        return self


def request_of_schedule(name: str, schedule: Schedule) -> RunRequest:
    shared = schedule.model_dump(include=RunRequest.model_fields.keys() - {"pass_rate", "concurrency"})
    if schedule.soak is not None:
        return RunRequest(kind="soak", label=name, soak=schedule.soak, **shared)
    pass_rate = None if schedule.pass_rate is None else str(schedule.pass_rate)
    return RunRequest.model_validate(
        shared | {"label": name, "pass_rate": pass_rate, "concurrency": schedule.concurrency}
    )


def rerun_request(record: CallRecord, first: RunRequest) -> RunRequest:
    """Return the request that places a call again. Its line is read from the record when its turn comes."""
    if record.source is None:
        raise LinesimError("That call was placed from Python, and no file holds its steps.")
    kept = first.model_dump(include=_KEPT_IN_A_RERUN)
    if record.persona is None:
        kept |= {"goldens": [record.name[:200]], "turns": None, "judge": False, "llm": None}
    else:
        kept |= {"kind": "simulate", "personas": [Path(record.source).stem[:200]]}
    kept |= {
        "agents": [record.agent[:200]],
        "seed": record.seed,
        "iterations": record.iteration,
        "recognise": "1",
    }
    return RunRequest(voice=record.mode == "spoken", label=f"{record.id} again", **kept)


def to_spec(project: Project, request: RunRequest) -> tuple[RunSpec, list[LoadedGolden]]:
    """Return the request's spec and the goldens that it selects, or refuse a name that the project lacks."""
    _check_agents(project, request.agents)
    _check_lines(request.lines, request.line)
    fields = request.model_dump(include=set(RunSpec.model_fields)) | {
        "mode": request.kind,
        "soak": (request.soak or SoakSettings()) if request.kind == "soak" else None,
        "personas": [str(_persona_file(project, name)) for name in request.personas],
        "settings": request.model_dump(include=set(_HTTP_SETTINGS), exclude_none=True),
    }
    chooses = request.goldens or request.tags or request.exclude_tags or request.grep
    wants_goldens = not request.personas or chooses
    return RunSpec.model_validate(fields), _select_goldens(project, request) if wants_goldens else []


def _check_agents(project: Project, names: Sequence[str]) -> None:
    config = project.config
    for name in names:
        if name in config.agents:
            continue
        if not is_demo(project, name) or name.partition(":")[2] not in ("", *DEMO_ADDRESSES):
            hint = suggest_name(name, config.agents or ["demo"])
            raise LinesimError(
                f'The daemon dials only the agents named in its linesim.toml, not "{name}". {hint}'
            )
        if config.agents and config.default_agent != "demo":
            raise LinesimError(
                "The demo agent is called only where no agent is configured, or where it is the default_agent. "
                + suggest_name("", config.agents)
            )


def _check_lines(names: Sequence[str], settings: dict[str, str]) -> None:
    if "capture" in settings or any(is_capture(name) for each in names for name in each.split(",")):
        raise LinesimError(
            "The daemon opens no file that a request names. "
            "For a capture, name a line that has it in the daemon's linesim.toml."
        )
    for name in settings.keys() - LINE_SETTINGS.keys():
        raise LinesimError(f'A line has no setting "{name}". {suggest_name(name, LINE_SETTINGS)}')
    noises = settings["noise"].split(",") if "noise" in settings else []
    if any(kind.strip().lower() not in NOISE_KINDS for kind in noises):
        raise LinesimError(
            f"The daemon opens no file that a request names, so --noise takes a kind: {', '.join(NOISE_KINDS)}. "
            "For a recording, name a line that has it in the daemon's linesim.toml."
        )


def _select_goldens(project: Project, request: RunRequest) -> list[LoadedGolden]:
    goldens = load_goldens([project.folder / "goldens"])
    known = {loaded.golden.name.casefold(): loaded for loaded in goldens}
    for name in request.goldens:
        if name.casefold() not in known:
            hint = suggest_name(name, [loaded.golden.name for loaded in goldens])
            raise LinesimError(f'There is no golden "{name}" in the daemon\'s goldens/. {hint}')
    if request.goldens:
        chosen = select_goldens(goldens, request.grep, request.tags, None, request.exclude_tags)
        fitting = {loaded.golden.name for loaded in chosen}
        goldens = [known[name] for name in dict.fromkeys(map(str.casefold, request.goldens))]
        for loaded in goldens:
            if loaded.golden.name not in fitting:
                raise LinesimError(
                    f'The golden "{loaded.golden.name}" is named, but "tags", "exclude_tags" or "grep" '
                    "leave it out. Remove the name, or widen the filter."
                )
        return goldens[: request.max_cases]
    return select_goldens(goldens, request.grep, request.tags, request.max_cases, request.exclude_tags)


def _persona_file(project: Project, name: str) -> Path:
    files = [file for folder in persona_folders(project) for file in sorted(folder.glob("*"))]
    known = {file.stem.casefold(): file for file in reversed(files) if file.suffix.lower() in SUFFIXES}
    if name.casefold() not in known:
        raise LinesimError(
            f'There is no persona "{name}" in the daemon\'s personas/. {suggest_name(name, known)}'
        )
    return known[name.casefold()]

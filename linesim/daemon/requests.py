"""What a request may ask for. It holds names and numbers: no address, no file and no code has a place here.

Looks the names in an order up in the daemon's own project. A name is never opened as a path, or dialled.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from linesim.config.project import Project
from linesim.config.schedule import Schedule
from linesim.config.soak import SoakSettings
from linesim.errors import LinesimError, suggest_name
from linesim.line.acoustics import NOISE_KINDS
from linesim.line.conditions import LINE_SETTINGS
from linesim.runs.agents import is_demo
from linesim.runs.personas import persona_folders
from linesim.scenarios.load import SUFFIXES, LoadedGolden, load_goldens, select_goldens
from linesim.transports.servers import DEMO_ADDRESSES

Name = Annotated[str, Field(min_length=1, max_length=200, pattern=r"^[^\x00]*$")]
Names = Annotated[list[Name], Field(max_length=200)]

RUN_SETTINGS = {
    "iterations",
    "pass_rate",
    "concurrency",
    "seed",
    "recognise",
    "sip_stack",
    "trace",
    "model_judge",
    "allow_missing_credentials",
    "black_box",
}
_IDLE = {
    "test": ("personas", "turns", "judge", "llm", "soak"),
    "simulate": ("goldens", "tags", "grep", "max_cases", "soak"),
    "soak": ("iterations", "pass_rate"),
}


class RunRequest(BaseModel):
    """A run to carry out. A key means what the flag of its name does, and is written as that is."""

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
    faults: Names = []

    goldens: Names = Field(default=[], description="Names of goldens in the daemon's goldens/.")
    tags: Names = []
    grep: Name | None = None
    max_cases: int | None = Field(default=None, ge=1)
    personas: Names = Field(default=[], description="File names in the daemon's personas/, less the suffix.")
    turns: int | None = Field(default=None, ge=1, le=40)
    judge: bool = False
    llm: Literal["none"] | None = None

    lines: Names = Field(default=[], description="Presets, or names from the daemon's linesim.toml.")
    line: dict[Name, Name] = Field(
        default={}, description="Laid over each line. `noise` is a kind, not a file."
    )

    iterations: int | None = None
    pass_rate: Name | None = None
    concurrency: int | None = None
    seed: int | None = Field(default=None, ge=-(2**63), lt=2**63)
    recognise: Name | None = None
    sip_stack: Name | None = None
    trace: bool | None = None
    model_judge: bool | None = None
    allow_missing_credentials: bool | None = None
    black_box: bool | None = None
    soak: SoakSettings | None = Field(default=None, description='Units may be written: {"duration": "8h"}.')

    @model_validator(mode="after")
    def _fits_its_kind(self) -> Self:
        for name in _IDLE[self.kind]:
            if getattr(self, name) != RunRequest.model_fields[name].default:
                raise ValueError(f'"{name}" does nothing in a run of the kind "{self.kind}". Leave it out.')
        if self.kind == "simulate" and len(self.personas) != 1:
            raise ValueError('a run of the kind "simulate" has exactly one of "personas".')
        if (self.lines or self.line) and not self.voice and self.kind != "soak":  # which may turn it on
            raise ValueError('a line spoils a real call. Add "voice": true to place one.')
        return self


def request_of_schedule(name: str, schedule: Schedule) -> RunRequest:
    shared = schedule.model_dump(include=RunRequest.model_fields.keys() - {"pass_rate", "concurrency"})
    if schedule.soak is not None:
        return RunRequest(kind="soak", label=name, soak=schedule.soak, **shared)
    pass_rate = None if schedule.pass_rate is None else str(schedule.pass_rate)
    return RunRequest(label=name, pass_rate=pass_rate, concurrency=schedule.concurrency, **shared)


def check_agents(project: Project, names: Sequence[str]) -> None:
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


def check_line(settings: dict[str, str]) -> None:
    for name in settings.keys() - LINE_SETTINGS.keys():
        raise LinesimError(f'A line has no setting "{name}". {suggest_name(name, LINE_SETTINGS)}')
    if "noise" in settings and {kind.strip().lower() for kind in settings["noise"].split(",")} - set(
        NOISE_KINDS
    ):
        raise LinesimError(
            f"The daemon opens no file that a request names, so --noise takes a kind: {', '.join(NOISE_KINDS)}. "
            "For a recording, name a line that has it in the daemon's linesim.toml."
        )


def chosen_goldens(project: Project, order: RunRequest) -> list[LoadedGolden]:
    goldens = load_goldens([project.folder / "goldens"])
    known = {found.golden.name.casefold(): found for found in goldens}
    for name in order.goldens:
        if name.casefold() not in known:
            hint = suggest_name(name, [found.golden.name for found in goldens])
            raise LinesimError(f'There is no golden "{name}" in the daemon\'s goldens/. {hint}')
    if order.goldens:
        fitting = {found.golden.name for found in select_goldens(goldens, order.grep, order.tags, None)}
        goldens = [known[name] for name in dict.fromkeys(map(str.casefold, order.goldens))]
        for found in goldens:
            if found.golden.name not in fitting:
                raise LinesimError(
                    f'The golden "{found.golden.name}" is named, but "tags" or "grep" leave it out. '
                    "Remove the name, or widen the filter."
                )
        return goldens[: order.max_cases]
    return select_goldens(goldens, order.grep, order.tags, order.max_cases)


def persona_file(project: Project, name: str) -> Path:
    files = [file for folder in persona_folders(project) for file in sorted(folder.glob("*"))]
    known = {file.stem.casefold(): file for file in reversed(files) if file.suffix.lower() in SUFFIXES}
    if name.casefold() not in known:
        raise LinesimError(
            f'There is no persona "{name}" in the daemon\'s personas/. {suggest_name(name, known)}'
        )
    return known[name.casefold()]

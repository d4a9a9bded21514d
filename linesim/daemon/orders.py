"""What a request may ask for. It holds names and numbers: no address, no file and no code has a place here."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from linesim.config.schedule import Schedule
from linesim.config.soak import SoakSettings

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


class Order(BaseModel):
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
            if getattr(self, name) != Order.model_fields[name].default:
                raise ValueError(f'"{name}" does nothing in a run of the kind "{self.kind}". Leave it out.')
        if self.kind == "simulate" and len(self.personas) != 1:
            raise ValueError('a run of the kind "simulate" has exactly one of "personas".')
        if (self.lines or self.line) and not self.voice and self.kind != "soak":  # which may turn it on
            raise ValueError('a line spoils a real call. Add "voice": true to place one.')
        return self


def order_of(name: str, schedule: Schedule) -> Order:
    shared = schedule.model_dump(include=Order.model_fields.keys() - {"pass_rate", "concurrency"})
    if schedule.soak is not None:
        return Order(kind="soak", label=name, soak=schedule.soak, **shared)
    pass_rate = None if schedule.pass_rate is None else str(schedule.pass_rate)
    return Order(label=name, pass_rate=pass_rate, concurrency=schedule.concurrency, **shared)

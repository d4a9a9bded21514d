"""The description of a run, which the command line, pytest, the daemon and the Python API all produce."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field

from linesim.config.options import LINE_OPTIONS, OPTIONS, SETTINGS, flag
from linesim.config.soak import SoakSettings
from linesim.errors import LinesimError

RunKind = Literal["test", "simulate", "soak", "margin", "explore", "import"]
MAX_SHARDS = 1000


class MarginSettings(BaseModel):
    """What a margin search varies and requires, as it was typed."""

    vary: list[str] = []
    require: list[str] = []
    max_calls: int = 16


class Shard(NamedTuple):
    """One of the parts into which a suite is split. They are numbered from 1."""

    number: Annotated[int, Field(ge=1, le=MAX_SHARDS)]
    total: Annotated[int, Field(ge=1, le=MAX_SHARDS)]

    @classmethod
    def parse(cls, text: str) -> Self:
        found = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", text)
        if found is None or not 1 <= int(found[1]) <= int(found[2]) <= MAX_SHARDS:
            raise LinesimError(
                f"--shard {text[:40]}: write the shard's number and the number of shards, as in 2/4. "
                f"They count from 1, up to {MAX_SHARDS:,}."
            )
        return cls(int(found[1]), int(found[2]))

    def __str__(self) -> str:
        return f"{self.number}/{self.total}"


class ExploreSettings(BaseModel):
    """How far a keypad menu is explored, and which of its choices are pressed."""

    depth: int = 3
    max_calls: int = 20
    press: list[str] = []
    """Each has the keys from the greeting to a choice that is pressed although it may commit to something."""
    avoid: list[str] = []


class RunSpec(BaseModel):
    """What the user asked for, before any file is read. run.json keeps it, redacted, as `setup`."""

    model_config = ConfigDict(frozen=True)

    # run.json has these three elsewhere.
    mode: RunKind = Field(default="test", exclude=True)
    label: str | None = Field(default=None, exclude=True)
    soak: SoakSettings | None = Field(default=None, exclude=True)

    voice: bool = False
    paths: list[str] = []
    """The golden files and folders. With none, the project's goldens/ is used."""
    tags: list[str] = []
    exclude_tags: list[str] = []
    grep: str | None = None
    max_cases: int | None = None
    shard: Shard | None = None
    failures_of: str | None = None
    """The id of the earlier run, if this one repeats only its failures."""
    personas: list[str] = []
    turns: int | None = None
    judge: bool = False
    llm: str | None = None
    agents: list[str] = []
    """With none, the project's default agent is called."""
    agent_log: str | None = None
    faults: list[str] = []
    prompt: str | None = None
    lines: list[str] = []
    line: dict[str, str] = {}
    """The settings that are laid over each of the named lines."""
    settings: dict[str, Any] = {}
    """The keys under `[run]` to override. In run.json, it also has those that linesim.toml set."""
    margin: MarginSettings | None = None
    explore: ExploreSettings | None = None
    cluster: str | None = None

    @classmethod
    def from_options(cls, values: Mapping[str, Any], **fields: Any) -> Self:
        """Build a spec from the options that were given, by name. Names that are not run options are ignored."""
        settings, line = {}, {}
        for name in (name for name in values if name in OPTIONS):
            option, value = OPTIONS[name], values[name]
            if name in SETTINGS:
                settings[option.target] = option.switch_value if option.kind == "switch" else value
            elif name in LINE_OPTIONS:
                line[name] = value
            else:
                fields.setdefault(option.target, str(value) if option.kind == "path" else value)
        return cls(settings=settings, line=line, **fields)

    def changed(self, **fields: Any) -> Self:
        return self.model_copy(update=fields)

    def with_defaults(self, **settings: Any) -> Self:
        """Return the spec with settings that override linesim.toml, but not the spec's own."""
        return self.changed(settings=settings | self.settings)

    def without_call_settings(self) -> Self:
        """Return the spec without the settings that only a real call can use."""
        unusable = {option.target for option in SETTINGS.values() if option.needs_voice}
        return self.changed(
            settings={key: value for key, value in self.settings.items() if key not in unusable}
        )

    def check_voice(self) -> None:
        """Refuse the options that a text run would ignore."""
        if self.voice:
            return
        for name in ["line"] if self.lines else self.line:
            raise LinesimError(f"{flag(name)} degrades a real call. Add --voice to place one.")
        for option in SETTINGS.values():
            if option.needs_voice and self.settings.get(option.target, False) is not False:
                raise LinesimError(f"{option.flag} applies only to a real call. Add --voice to place one.")
        if self.cluster is not None:
            raise LinesimError("--cluster places real calls. Add --voice, or leave it out for a text run.")

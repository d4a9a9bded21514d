"""The models of a scenario file of Pipecat's evals, and the loading of one."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, JsonValue, model_validator

from linesim.scenarios.documents import load_documents
from linesim.scenarios.includes import with_includes
from linesim.scenarios.step import MAX_STEPS
from linesim.userfiles.loaders import Include, load_yaml
from linesim.userfiles.text import read_text
from linesim.userfiles.validation import Document, FileModel, KeyPath, OneOrMany, Text

_TOP_KEY = re.compile(r"\b(scenarios|turns|persona)[\"']? *:")
_MAX_SCENARIOS = 200
_HARNESS_KEYS = (
    *("user", "judge", "simulator", "stop_on_failure", "trigger_disconnect"),
    *("max_turns", "max_duration_s", "max_silence_s", "runs"),
)


class FunctionCall(FileModel):
    """A call of a tool that the bot must make. With no name, a call of any tool will do."""

    name: Text | None = None
    args: dict[str, JsonValue] | None = None

    @classmethod
    def expand(cls, data: Any) -> Any:
        return {"name": data} if isinstance(data, str) else data


class Expectation(FunctionCall):
    """An event that must follow a turn. Its own `name` and `args` are short for one entry of `calls`."""

    event: Text
    within_ms: int | None = Field(default=None, ge=0)
    text_contains: Text | None = None
    text_excludes: Text | None = None
    text_matches: Annotated[list[Text], OneOrMany] = Field(default=[])
    criterion: Text | None = Field(default=None, alias="eval")
    calls: list[FunctionCall] | None = None
    absent: bool = False
    check_from: Literal["previous", "turn_start"] = "previous"
    marker: Text | None = None
    marker_first: bool | None = None
    markers: int | None = None
    text_after: bool | None = None


class SendAfter(FileModel):
    """When a turn is sent: this long after an event, or after the turn before it."""

    event: Text | None = None
    delay_ms: int = Field(default=0, ge=0)


class Pause(FileModel):
    """A silence inside a spoken turn."""

    pause_ms: int = Field(ge=0)


class ScriptedTurn(FileModel):
    """What the user says or presses, if anything, and the events that must follow."""

    user: Annotated[list[Text | Pause], OneOrMany] = Field(default=[])
    dtmf: Text | None = None
    audio: Text | None = None
    image: Text | None = None
    send_after: SendAfter | None = None
    expect: list[Expectation] = Field(default=[])

    @model_validator(mode="after")
    def _has_one_input(self) -> Self:
        if self.dtmf and (self.user or self.audio):
            raise ValueError('a turn has "user" or "dtmf", and not both.')
        return self

    @property
    def sends(self) -> bool:
        return bool(self.user or self.dtmf or self.audio)


class Metric(FileModel):
    """A criterion for each reply in a simulation, or a measure of the whole."""

    name: Text | None = None
    criterion: Text | None = None
    min_score: float | None = None
    measure: Text | None = None
    min_value: float | None = None
    max_value: float | None = None
    calls: list[FunctionCall] | None = None


class PipecatScenario(FileModel):
    """A script, which has `turns`, or a simulation, which has a `persona`."""

    name: Text
    description: JsonValue = None
    turns: list[ScriptedTurn] = Field(default=[], max_length=MAX_STEPS)
    context: JsonValue = None
    persona: Text | None = None
    goal: Text | None = None
    success: Text | None = None
    metrics: list[Metric] = Field(default=[])
    harness: dict[str, JsonValue] = Field(default={})
    """These keys set up Pipecat's own voice, judge and limits."""

    @classmethod
    def expand(cls, data: Any) -> Any:
        harness = {key: value for key, value in data.items() if key in _HARNESS_KEYS}
        return {key: value for key, value in data.items() if key not in harness} | {"harness": harness}

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        if bool(self.turns) == bool(self.persona):
            raise ValueError('a scenario has either "turns" or a "persona".')
        if self.persona and not (self.goal and self.success):
            raise ValueError('a scenario with a "persona" needs a "goal" and a "success".')
        return self

    @property
    def language(self) -> list[str]:
        """The language of the user's voice, or else that of the judge's recogniser."""
        for block, part in (("user", "speech"), ("judge", "transcription")):
            settings = self.harness.get(block)
            settings = settings.get(part) if isinstance(settings, dict) else None
            if isinstance(settings, dict) and settings.get("language"):
                return [str(settings["language"])]
        return []


def load_scenario_file(path: Path) -> Document | None:
    """Return the file with its includes filled in, or None if it is not in Pipecat's format."""
    if not _TOP_KEY.search(read_text(path)):
        return None
    documents = load_yaml(path, keep_includes=True)
    if len(documents) != 1 or not _is_scenario_file(documents[0].data):
        return None
    return with_includes(load_documents(path, keep_includes=True)[0])


def scenarios_of(document: Document) -> Iterator[tuple[KeyPath, PipecatScenario]]:
    """Yield each scenario. A key at the top of the file is the default of them all."""
    defaults = {"name": document.path.stem} | document.data
    if "scenarios" not in defaults:
        yield (), document.read(PipecatScenario, defaults)
        return
    entries = defaults.pop("scenarios")
    if not isinstance(entries, list) or not 0 < len(entries) <= _MAX_SCENARIOS:
        raise document.error(("scenarios",), f'"scenarios" is a list of 1 to {_MAX_SCENARIOS} scenarios.')
    for index, entry in enumerate(entries):
        place = ("scenarios", index)
        if not (isinstance(entry, dict) and entry.get("name")):
            raise document.error(place, 'a scenario is a set of keys, with a "name".')
        data = defaults | entry | {"name": f"{defaults['name']}/{entry['name']}"}
        yield place, document.read(PipecatScenario, data, place)


def _is_scenario_file(data: Any) -> bool:
    """An ordinary golden or persona in which one of Pipecat's keys was typed by mistake does not count."""
    if not isinstance(data, dict) or {"input", "prompts", "tests", "expect"} & set(data):
        return False

    def lists(key: str, marks: set[str]) -> bool:
        value = data.get(key)
        items = value if isinstance(value, list) else [value]
        return any(
            isinstance(item, Include) or (isinstance(item, dict) and marks & set(item)) for item in items
        )

    has_scenarios = lists("scenarios", {"name", "turns", "persona"}) and not lists("scenarios", {"input"})
    has_turns = lists("turns", {"user", "dtmf", "expect"}) and not lists("turns", {"say"})
    return has_scenarios or has_turns or {"persona", "success"} <= set(data)

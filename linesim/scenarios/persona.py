"""The model of a persona, and the loading of its file."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, JsonValue

from linesim.errors import LinesimError, suggest_name
from linesim.language.markup import marks_in, plain_text
from linesim.scenarios.call_data import CallerId, Parameters
from linesim.scenarios.documents import SUFFIXES, load_documents, without_blanks
from linesim.scenarios.expect import Expect
from linesim.scenarios.gate import Iterations, PassRate, QuarantineReason
from linesim.scenarios.golden import Golden, UnsupportedCheck
from linesim.scenarios.hooks import Hook, Scenario, Setup, Verifications
from linesim.scenarios.pipecat import as_persona
from linesim.scenarios.pipecat_format import load_scenario_file, scenarios_of
from linesim.scenarios.skipping import SkippedOfProject
from linesim.scenarios.step import MarkedWords, Step
from linesim.scenarios.template_loading import read_scenarios
from linesim.userfiles.text import FileError
from linesim.userfiles.validation import (
    Document,
    FileModel,
    OneOrMany,
    Text,
    normalise_key,
    parse_milliseconds,
    parse_share,
)

_PACES = {"slow": 0.85, "normal": 1.0, "fast": 1.2}
_PATIENCE_MS = {"low": 1500, "normal": 4000, "high": 10_000}
_SHARES = {"never": 0, "false": 0, "rarely": 0.15, "sometimes": 0.4, "often": 0.75, "true": 0.75, "always": 1}


def _word_or_number(words: dict[str, Any], parse: Any) -> BeforeValidator:
    def read(value: Any) -> Any:
        try:
            return words[str(value).lower()] if str(value).lower() in words else parse(value)
        except (ValueError, TypeError):
            raise ValueError(
                f'"{value}" is neither a fitting number nor one of {", ".join(words)}.'
            ) from None

    return BeforeValidator(read)


class Behaviour(FileModel):
    """How fast a persona speaks, and how often it talks over the agent."""

    pace: Annotated[float, _word_or_number(_PACES, float), Field(ge=0.5, le=2)] = 1.0
    patience: Annotated[
        float, _word_or_number(_PATIENCE_MS, parse_milliseconds), Field(ge=500, le=60_000)
    ] = 4000
    """How long the persona listens to a reply before it may interrupt."""
    interruptions: Annotated[float, _word_or_number(_SHARES, parse_share)] = 0
    """The share of the replies that outlast its patience that it interrupts."""
    backchannels: Annotated[float, _word_or_number(_SHARES, parse_share)] = 0


class Persona(Scenario):
    """A caller with a goal and no script."""

    other_keys = (("behavior", "behaviour"),)

    name: Annotated[Text, Field(max_length=200)]
    about: Text | None = None
    goal: MarkedWords
    style: Text | None = None
    facts: dict[str, MarkedWords] = Field(default={})
    language: Annotated[list[Text], OneOrMany] = Field(default=[])
    caller_id: CallerId | None = None
    """The number that the call comes from, in place of the agent's own `caller_id`."""
    parameters: Parameters = Field(default={})
    """They travel with the call, as the transport's headers, custom parameters or variables."""
    tts: Text | None = None
    voice: Text | None = None
    llm: Text | None = None
    line: Text | dict[str, JsonValue] | None = None
    behaviour: Behaviour = Behaviour()
    expect: Expect = Expect()
    skip_defaults: SkippedOfProject = False
    """What to leave out of the `[expect]` of linesim.toml."""
    vars: dict[str, JsonValue] = Field(default={})
    setup: Setup | None = None
    teardown: Hook | None = None
    verify: Verifications = Field(default=[])
    accepts_when: Text | None = None
    declines_when: Text | None = None
    draft: bool = False
    """A draft is not yet confirmed, and so is skipped."""
    quarantine: QuarantineReason | None = None
    """Why its calls are placed and reported, but do not decide the run."""
    iterations: Iterations | None = None
    pass_rate: PassRate | None = None
    unsupported_checks: list[UnsupportedCheck] = Field(default=[])

    @property
    def marks(self) -> dict[str, str]:
        """The `[spell]` and `[digits]` marks of the goal and the facts, each under its plain form."""
        return marks_in(" ".join([self.goal, *self.facts.values()]))

    def without_marks(self) -> "Persona":
        facts = {label: plain_text(value) for label, value in self.facts.items()}
        return self.model_copy(update={"goal": plain_text(self.goal), "facts": facts})

    def as_golden(self, steps: list[Step], *, judge_goal: bool) -> Golden:
        """Return what the persona said as a golden, so that its call has the same judges as any other."""
        plain, rubrics = self.without_marks(), list(self.expect.rubric)
        if judge_goal:
            rubrics.append(
                f"The caller got what it called for, or was rightly told why not. Its goal: {plain.goal}"
            )
        if self.accepts_when:
            rubrics.append(
                f"The agent treats the caller as having accepted if, and only if: {self.accepts_when}"
            )
        if self.declines_when:
            rubrics.append(
                f"The agent treats the caller as having declined, and stops pressing, if: {self.declines_when}"
            )
        expect = self.expect.model_copy(update={"rubric": rubrics})
        steps = steps or [Step(say=self.goal)]
        golden = Golden(name=self.name, input=steps, expect=expect, facts=plain.facts, language=self.language)
        shared = (
            "skip_defaults",
            "caller_id",
            "parameters",
            "draft",
            "unsupported_checks",
            "quarantine",
            "iterations",
            "pass_rate",
        )
        return golden.model_copy(update={key: getattr(self, key) for key in shared if getattr(self, key)})


def find_persona(name: str, folders: list[Path]) -> tuple[Persona, Path]:
    """Find a persona by its file's path or stem. The first folder that has it wins.

    `#NAME` at the end chooses one simulation in a file of Pipecat's.
    """
    name, _, simulation = (name, "", "") if Path(name).is_file() else name.partition("#")
    files = [file for folder in folders if folder.is_dir() for file in sorted(folder.iterdir())]
    known = {file.stem.casefold(): file for file in reversed(files) if file.suffix.lower() in SUFFIXES}
    path = Path(name) if Path(name).is_file() else known.get(name.casefold())
    if path is None:
        raise LinesimError(f'There is no persona "{name}". {suggest_name(name, known)}')
    return load_persona(path, simulation), path


def load_persona(path: Path, simulation: str = "") -> Persona:
    if (scenarios := load_scenario_file(path)) is not None:
        return _load_simulation(scenarios, simulation)
    if simulation:
        raise FileError(
            path, None, f'holds one persona, so there is none to choose. Leave "#{simulation}" out.'
        )
    documents = load_documents(path)
    if len(documents) != 1 or not isinstance(data := documents[0].data, dict):
        raise FileError(path, 1, 'a persona\'s file holds one set of keys, with a "goal".')
    data = without_blanks(data)
    data = data if "name" in map(normalise_key, data) else {"name": path.stem, **data}
    return read_scenarios(Persona, data, documents[0])[0]


def _load_simulation(document: Document, name: str) -> Persona:
    simulations = {each.name: (place, each) for place, each in scenarios_of(document) if each.persona}
    if not simulations:
        raise document.error((), 'no scenario has a "persona". Run scripted scenarios with `linesim test`.')
    chosen = [found for full, found in simulations.items() if name in ("", full, full.partition("/")[2])]
    if len(chosen) != 1:
        raise document.error((), f"name one simulation, as FILE#NAME. {suggest_name(name, simulations)}")
    place, scenario = chosen[0]
    return document.read(Persona, as_persona(scenario), place)

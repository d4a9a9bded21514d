"""Loads a persona with its model and its line, and plays it in one call."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from linesim.caller.persona import PersonaState
from linesim.caller.policies import LlmPolicy
from linesim.caller.rule_policy import RulePolicy
from linesim.config.project import Project
from linesim.config.spec import RunSpec
from linesim.errors import LinesimError
from linesim.language.facts import Facts
from linesim.language.markup import marks_in
from linesim.language.tables import base_language
from linesim.line.conditions import Line
from linesim.llm.model import LanguageModel
from linesim.llm.registry import open_model
from linesim.record.call import CallRecord, TokenUsage
from linesim.runs.settings import resolve_lines
from linesim.scenarios.filling import template_of
from linesim.scenarios.load import LoadedGolden
from linesim.scenarios.persona import Persona, find_persona
from linesim.userfiles.text import FileError
from linesim.userfiles.validation import Document, normalise_key, parse_quantity

_DEFAULT_TURNS = 15
_TELEVISION_DB = "15"


@dataclass(frozen=True)
class PersonaConfig:
    """A persona, and how this run plays it. Whoever loads it closes its model."""

    persona: Persona
    path: Path
    model: LanguageModel | None
    max_turns: int
    judge_goal: bool

    @property
    def loaded(self) -> LoadedGolden:
        """The golden that stands for the persona until it has said anything."""
        golden = self.persona.as_golden([], judge_goal=self.judge_goal)
        return LoadedGolden(golden, Document(self.path, {}, {}), ())

    @property
    def written_goal(self) -> str:
        """The goal with its tags, since each call fills them in anew."""
        written = template.data if (template := template_of(self.persona)) else {}
        return next((str(written[key]) for key in written if normalise_key(key) == "goal"), self.persona.goal)

    def describe(self) -> str:
        return f"{self.persona.name} is played by {self.model.name if self.model else 'rules, with no model'}"

    def check_language(self, agents_languages: Sequence[str]) -> None:
        """Refuse a persona with no model whose own language, or else an agent's, is not English."""
        languages = self.persona.language[:1] or agents_languages
        if self.model is None and (other := [each for each in languages if base_language(each) != "en"]):
            raise LinesimError(
                f'With no model a persona speaks only English, and the call is in "{other[0]}". '
                f"Give {self.persona.name} one, with --llm."
            )

    def own_line(self, project: Project) -> Line:
        """Return the line that the persona's file names, or else a clean one."""
        line = self.persona.line
        try:
            return Line() if line is None else project.resolve_line(line, self.path.parent)
        except LinesimError as error:
            raise FileError(self.path, None, f'"line": {error}') from None

    def begin_call(self, on_utterance: Callable[[str, str], Awaitable[None]]) -> PersonaState:
        plain = self.persona.without_marks()
        policy = RulePolicy(plain) if self.model is None else LlmPolicy(plain, self.model)
        numbers = (fact.value for fact in Facts(plain.facts, plain.goal).given if fact.is_identifier)
        marks = marks_in(
            " ".join(f"[digits {each}]" for each in numbers if each.isdecimal() and len(each) > 2)
        )
        return PersonaState(policy, plain.behaviour, self.max_turns, on_utterance, marks | self.persona.marks)

    def end_call(self, state: PersonaState, record: CallRecord) -> None:
        """Make what the persona said the record's golden, so that the call has the same judges as any other."""
        record.golden = record.golden.model_copy(update={"input": state.steps or record.golden.input})
        record.persona = self.persona.model_dump(mode="json", by_alias=True, exclude_defaults=True)
        record.out_of_turns = state.out_of_turns
        if isinstance(policy := state.policy, LlmPolicy):
            record.persona_tokens = TokenUsage(input=policy.input_tokens, output=policy.output_tokens)


def load_persona(project: Project, name: str, spec: RunSpec) -> PersonaConfig:
    """Load a persona by its stem in personas/, by the name of a starter persona, or by its file's path."""
    persona, path = find_persona(name, persona_folders(project))
    model = _open_model(project, persona, spec.llm)
    return PersonaConfig(persona, path, model, spec.turns or _DEFAULT_TURNS, spec.judge)


def persona_folders(project: Project) -> list[Path]:
    package = Path(__file__).parents[1]
    starter = package / "starter" if (package / "starter").is_dir() else package.parent
    return [project.folder / "personas", starter / "personas"]


def simulation_lines(
    project: Project, persona: PersonaConfig, names: Sequence[str], flags: Mapping[str, str], notes: list[str]
) -> list[Line]:
    """Return the lines for `simulate`, which reads the flags more freely than `test`. Add its guesses to `notes`."""
    values = dict(flags)
    if "packet_loss" in values:
        values["packet_loss"] = ",".join(_as_share(each, notes) for each in values["packet_loss"].split(","))
        if set(values) == {"packet_loss"} and not names and persona.persona.line is None:
            values["background_noise"] = _TELEVISION_DB
            notes.append(
                f"loss alone also puts the television on, at {_TELEVISION_DB} dB; --background-noise off does not"
            )
    return resolve_lines(project, names, values, persona.own_line(project))


def _as_share(text: str, notes: list[str]) -> str:
    try:
        number, unit = parse_quantity(text, "%", "")
    except ValueError:
        return text
    if not unit and number == 1:
        raise LinesimError("--packet-loss 1 could mean 1% or all. Write 1% or 100%.")
    if not unit and number > 1:
        notes.append(f"--packet-loss {text} is read as {text}%")
        return f"{text}%"
    return text


def _open_model(project: Project, persona: Persona, asked: str | None) -> LanguageModel | None:
    """A conversation goes only to a model that the user named, whichever keys are set."""
    name = asked or persona.llm or "none"
    if name.lower() != "none":
        return open_model(project.secrets.expand(name), project.secrets)
    return None

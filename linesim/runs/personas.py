"""Casts a persona: its file, its model and its line."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from linesim.config.project import Project
from linesim.errors import LinesimError
from linesim.line.conditions import Line
from linesim.llm.model import LanguageModel
from linesim.llm.registry import open_model
from linesim.runs.simulation import PersonaConfig
from linesim.scenarios.load import LoadedGolden
from linesim.scenarios.persona import Persona, find_persona
from linesim.speech.spoken import base_language
from linesim.userfiles.text import FileError
from linesim.userfiles.validation import Document

USUAL_TURNS = 15


@dataclass(frozen=True)
class PersonaOptions:
    """How personas are to be played."""

    turns: int = USUAL_TURNS
    judge: bool = False
    llm: str | None = None


def load_persona(
    project: Project, name: str, direction: PersonaOptions | None = None
) -> tuple[LoadedGolden, PersonaConfig]:
    """`name` is a stem in personas/, a starter persona, or a file's path. The caller closes the part's model."""
    direction = direction or PersonaOptions()
    persona, path = find_persona(name, persona_folders(project))
    part = PersonaConfig(persona, _model(project, persona, direction.llm), direction.turns, direction.judge)
    return LoadedGolden(part.golden, Document(path, {}, {}), ()), part


def persona_files(names: Iterable[str]) -> list[Path]:
    """Returns those of the names that are paths of files."""
    return [path for path in map(Path, names) if path.is_file()]


def persona_folders(project: Project) -> list[Path]:
    package = Path(__file__).parents[1]
    starter = package / "starter" if (package / "starter").is_dir() else package.parent  # as `init` finds it
    return [project.folder / "personas", starter / "personas"]


def persona_line(project: Project, found: LoadedGolden, part: PersonaConfig) -> Line:
    """A clean one for a persona that names none."""
    path, line = found.document.path, part.persona.line
    try:
        return Line() if line is None else project.resolve_line(line, path.parent)
    except LinesimError as error:
        raise FileError(path, None, f'"line": {error}') from None


def played_by(part: PersonaConfig) -> str:
    return (
        f"{part.persona.name} is played by {part.model.name if part.model else 'its agenda, with no model'}"
    )


def _model(project: Project, persona: Persona, asked: str | None) -> LanguageModel | None:
    """A conversation goes only to a model that the user named, whichever keys are set."""
    name = asked or persona.llm or "none"
    if name.lower() != "none":
        return open_model(project.secrets.expand(name), project.secrets)
    if persona.language and base_language(persona.language[0]) != "en":
        raise LinesimError(
            f"With no model a persona speaks only English. Give {persona.name} one, with --llm."
        )
    return None

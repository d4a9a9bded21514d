"""Casts a persona: its file, its model and its line."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from linesim.config.project import Project
from linesim.errors import LinesimError
from linesim.line.conditions import Line
from linesim.llm.model import Model
from linesim.llm.models import open_model
from linesim.runs.simulation import Part
from linesim.scenarios.load import Found
from linesim.scenarios.persona import Persona, find_persona
from linesim.speech.spoken import base_language
from linesim.userfiles.document import Document
from linesim.userfiles.text import FileError

USUAL_TURNS = 15


@dataclass(frozen=True)
class Direction:
    """How personas are to be played."""

    turns: int = USUAL_TURNS
    judge: bool = False
    llm: str | None = None


def cast(project: Project, name: str, direction: Direction | None = None) -> tuple[Found, Part]:
    """`name` is a stem in personas/, a starter persona, or a file's path. The caller closes the part's model."""
    direction = direction or Direction()
    persona, path = find_persona(name, persona_folders(project))
    part = Part(persona, _model(project, persona, direction.llm), direction.turns, direction.judge)
    return Found(part.golden, Document(path, {}, {}), ()), part


def persona_files(names: Iterable[str]) -> list[Path]:
    """Returns those of the names that are paths of files."""
    return [path for path in map(Path, names) if path.is_file()]


def persona_folders(project: Project) -> list[Path]:
    package = Path(__file__).parents[1]
    starter = package / "starter" if (package / "starter").is_dir() else package.parent  # as `init` finds it
    return [project.folder / "personas", starter / "personas"]


def own_line(project: Project, found: Found, part: Part) -> Line:
    """A clean one for a persona that names none."""
    path, line = found.document.path, part.persona.line
    try:
        return Line() if line is None else project.written_line(line, path.parent)
    except LinesimError as error:
        raise FileError(path, None, f'"line": {error}') from None


def played_by(part: Part) -> str:
    return (
        f"{part.persona.name} is played by {part.model.name if part.model else 'its agenda, with no model'}"
    )


def _model(project: Project, persona: Persona, asked: str | None) -> Model | None:
    """A conversation goes only to a model that the user named, whichever keys are set."""
    name = asked or persona.llm or "none"
    if name.lower() != "none":
        return open_model(project.secrets.fill(name), project.secrets)
    if persona.language and base_language(persona.language[0]) != "en":
        raise LinesimError(
            f"With no model a persona speaks only English. Give {persona.name} one, with --llm."
        )
    return None

"""Casts a persona: its model, its voice and its line."""

from pathlib import Path

from linesim.cli.init import starter_folder
from linesim.cli.line_flags import LineFlags
from linesim.cli.run_flags import RunFlags
from linesim.cli.running import carry_out
from linesim.config.project import Project
from linesim.errors import LinesimError
from linesim.line.conditions import Line
from linesim.llm.model import Model
from linesim.llm.models import QUICK_MODEL, open_model
from linesim.runs.settings import lines_of
from linesim.runs.simulation import Part
from linesim.scenarios.load import Found
from linesim.scenarios.persona import Persona, find_persona
from linesim.speech.spoken import base_language
from linesim.userfiles.document import Document
from linesim.userfiles.text import FileError
from linesim.userfiles.values import quantity

_TELEVISION_DB = "15"


def simulate_persona(
    name: str, turns: int, judge: bool, llm: str | None, run: RunFlags, line: LineFlags
) -> int:
    """Returns the exit status."""
    persona, path = find_persona(name, [Project.find().folder / "personas", starter_folder() / "personas"])
    project = run.project(tts=persona.tts, caller_voice=persona.voice)
    lines, notes = _lines(project, persona, path, line) if run.spoken else ([Line()], [])
    model = _model(project, persona, llm)
    part = Part(persona, model, turns, judge)
    played = model.name if model else "its agenda, with no model"
    output = run.output(*notes, f"{persona.name} is played by {played}. Its goal: {persona.goal}")
    found = Found(part.golden, Document(path, {}, {}), ())
    return carry_out(run.request(project, lines), [found], output, part)


def _model(project: Project, persona: Persona, asked: str | None) -> Model | None:
    usual = QUICK_MODEL if project.secrets.variables.get("ANTHROPIC_API_KEY") else "none"
    name = asked or persona.llm or usual
    if name.lower() != "none":
        return open_model(project.secrets.fill(name), project.secrets)
    if persona.language and base_language(persona.language[0]) != "en":
        raise LinesimError(
            f"With no model a persona speaks only English. Give {persona.name} one, with --llm."
        )
    return None


def _lines(project: Project, persona: Persona, path: Path, flags: LineFlags) -> tuple[list[Line], list[str]]:
    values, notes = dict(flags.values), list[str]()
    try:
        own = Line() if persona.line is None else project.written_line(persona.line, path.parent)
    except LinesimError as error:
        raise FileError(path, None, f'"line": {error}') from None
    if "packet_loss" in values:
        values["packet_loss"] = ",".join(_as_share(each, notes) for each in values["packet_loss"].split(","))
        if set(values) == {"packet_loss"} and not flags.names and persona.line is None:
            values["background_noise"] = _TELEVISION_DB
            notes.append(
                f"loss alone also puts the television on, at {_TELEVISION_DB} dB; --background-noise off does not"
            )
    return lines_of(project, flags.names, values, own), notes


def _as_share(text: str, notes: list[str]) -> str:
    try:
        number, unit = quantity(text, "%", "")
    except ValueError:
        return text
    if not unit and number == 1:
        raise LinesimError("--packet-loss 1 could mean 1% or all. Write 1% or 100%.")
    if not unit and number > 1:
        notes.append(f"--packet-loss {text} is read as {text}%")
        return f"{text}%"
    return text

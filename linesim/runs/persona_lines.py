"""How `simulate` reads the line flags, which is more freely than `test` does."""

from collections.abc import Mapping, Sequence

from linesim.config.project import Project
from linesim.errors import LinesimError
from linesim.line.conditions import Line
from linesim.runs.personas import persona_line
from linesim.runs.settings import resolve_lines
from linesim.runs.simulation import PersonaConfig
from linesim.scenarios.load import LoadedGolden
from linesim.userfiles.validation import parse_quantity

_TELEVISION_DB = "15"


def persona_lines(
    project: Project, found: LoadedGolden, part: PersonaConfig, names: Sequence[str], flags: Mapping[str, str]
) -> tuple[list[Line], list[str]]:
    """The lines, and what was assumed."""
    values, notes, own = dict(flags), list[str](), persona_line(project, found, part)
    if "packet_loss" in values:
        values["packet_loss"] = ",".join(_as_share(each, notes) for each in values["packet_loss"].split(","))
        if set(values) == {"packet_loss"} and not names and part.persona.line is None:
            values["background_noise"] = _TELEVISION_DB
            notes.append(
                f"loss alone also puts the television on, at {_TELEVISION_DB} dB; --background-noise off does not"
            )
    return resolve_lines(project, names, values, own), notes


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

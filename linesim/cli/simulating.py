"""Sets a persona's call up: its voice and its line."""

from linesim.cli.line_flags import LineFlags
from linesim.cli.run_flags import RunFlags
from linesim.cli.running import carry_out
from linesim.config.project import Project
from linesim.errors import LinesimError
from linesim.line.conditions import Line
from linesim.runs.casting import Direction, cast, own_line, persona_folders, played_by
from linesim.runs.settings import lines_of
from linesim.runs.simulation import Part
from linesim.scenarios.load import Found
from linesim.scenarios.persona import find_persona
from linesim.userfiles.values import quantity

_TELEVISION_DB = "15"


def simulate_persona(
    name: str, turns: int, judge: bool, llm: str | None, run: RunFlags, line: LineFlags
) -> int:
    """Returns the exit status."""
    persona, _ = find_persona(name, persona_folders(Project.find()))
    project = run.project(tts=persona.tts, caller_voice=persona.voice)
    found, part = cast(project, name, Direction(turns, judge, llm))
    lines, notes = _lines(project, found, part, line) if run.spoken else ([Line()], [])
    output = run.output(*notes, f"{played_by(part)}. Its goal: {persona.goal}")
    return carry_out(run.request(project, lines), [found], output, part)


def _lines(project: Project, found: Found, part: Part, flags: LineFlags) -> tuple[list[Line], list[str]]:
    values, notes, own = dict(flags.values), list[str](), own_line(project, found, part)
    if "packet_loss" in values:
        values["packet_loss"] = ",".join(_as_share(each, notes) for each in values["packet_loss"].split(","))
        if set(values) == {"packet_loss"} and not flags.names and part.persona.line is None:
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

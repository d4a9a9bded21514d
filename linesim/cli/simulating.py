"""Sets a persona's call up: its voice and its line."""

from linesim.cli.options import LineFlags
from linesim.cli.run_flags import RunFlags
from linesim.cli.running import carry_out
from linesim.line.conditions import Line
from linesim.runs.persona_lines import persona_lines
from linesim.runs.personas import PersonaOptions, load_persona, persona_files, persona_folders, played_by
from linesim.scenarios.persona import find_persona


def simulate_persona(
    name: str, turns: int, judge: bool, llm: str | None, run: RunFlags, line: LineFlags
) -> int:
    """Returns the exit status."""
    files = persona_files([name])
    persona, _ = find_persona(name, persona_folders(run.project(files)))
    project = run.project(files, tts=persona.tts, caller_voice=persona.voice)
    found, part = load_persona(project, name, PersonaOptions(turns, judge, llm))
    lines, notes = (
        persona_lines(project, found, part, line.names, line.values) if run.spoken else ([Line()], [])
    )
    output = run.output(*notes, f"{played_by(part)}. Its goal: {persona.goal}")
    return carry_out(run.request(project, lines), [found], output, part)

"""linesim test"""

from pathlib import Path
from typing import Annotated

import typer

from linesim.cli import options
from linesim.cli.line_flags import LineFlags, with_line_flags
from linesim.cli.options import given
from linesim.errors import LinesimError


@with_line_flags
def test(
    paths: Annotated[list[Path] | None, typer.Argument(help="Golden files or folders (goldens/).")] = None,
    *,
    voice: Annotated[bool, typer.Option("--voice", help="Place real calls.")] = False,
    agent: options.Agents = None,
    agent_log: options.AgentLog = None,
    fault: options.Faults = None,
    sip_stack: options.SipStack = None,
    trace: options.Trace = False,
    line: LineFlags,
    grep: options.Grep = None,
    tag: options.Tags = None,
    max_cases: options.MaxCases = None,
    iterations: options.Iterations = None,
    pass_rate: options.PassRate = None,
    concurrency: options.Concurrency = None,
    seed: options.Seed = None,
    tts: options.Tts = None,
    caller_voice: options.CallerVoice = None,
    stt: options.Stt = None,
    label: options.Label = None,
    out: options.Out = None,
    json: options.Json = False,
    junit: options.Junit = None,
) -> None:
    """Call the agent with each golden, and judge the calls.

    Repeating --agent or --line, or a list such as --background-noise 20,12,6, runs the matrix.

    Exits with 0 when all held, 1 when something broke, and 2 when something could not be run or judged.
    """
    from linesim.config.project import Project
    from linesim.runs.settings import lines_of, with_run_flags
    from linesim.scenarios.load import load_goldens, select

    if line.first and not voice:
        raise LinesimError(f"{line.first} spoils a real call. Add --voice to place one.")
    run_flags = given(iterations=iterations, pass_rate=pass_rate, concurrency=concurrency, seed=seed)
    run_flags |= given(sip_stack=sip_stack, trace=trace or None)
    project = with_run_flags(Project.find(), run_flags | given(tts=tts, caller_voice=caller_voice, stt=stt))
    lines = lines_of(project, line.names, line.values)
    goldens = select(load_goldens(paths or [project.folder / "goldens"]), grep, tag or [], max_cases)
    if not voice:
        raise LinesimError("This version runs goldens as real calls only. Add --voice.")

    from linesim.cli.running import Output, Spoken, run_spoken

    spoken = Spoken(project, goldens, lines, agent or [], agent_log, fault or [])
    raise typer.Exit(run_spoken(spoken, Output(label, out, json, junit)))

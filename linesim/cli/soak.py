"""linesim soak"""

from pathlib import Path
from typing import Annotated

import typer

from linesim.cli import options
from linesim.cli.options import LineFlags, option, with_line_flags
from linesim.cli.run_flags import RunFlags, with_run_options


@with_run_options
@with_line_flags
def soak(
    paths: Annotated[list[Path] | None, typer.Argument(help="Golden files or folders (goldens/).")] = None,
    *,
    duration: Annotated[str | None, option("How long to dial: 90s, 45m, 8h.", "TIME")] = None,
    max_calls: Annotated[
        int | None, option("The cap (100; with --duration 1,000, or what --rate makes of it).", "N")
    ] = None,
    rate: Annotated[str | None, option("Dial at this rate: 2/s, 30/min.", "N/TIME")] = None,
    ramp: Annotated[
        str | None, option("Rise to the rate, or the concurrency, over this time.", "TIME")
    ] = None,
    max_failures: Annotated[str | None, option("How many calls may fail: 2% or 3 (0).", "SHARE|N")] = None,
    keep_audio: Annotated[
        str | None, option("Keep the audio of failures, and of this share of the rest (5%).", "SHARE")
    ] = None,
    disk_budget: Annotated[str | None, option("For the audio that is kept (1GB).", "SIZE")] = None,
    persona: Annotated[
        list[str] | None,
        option("A persona, in place of the goldens unless PATHS are given. Repeat.", "NAME"),
    ] = None,
    turns: Annotated[
        int | None, typer.Option(min=1, max=40, metavar="N", help="A persona's turns, at most (15).")
    ] = None,
    judge: Annotated[bool, typer.Option("--judge", help="Have a model judge each persona's goal.")] = False,
    llm: Annotated[str | None, option("The model that plays the personas, or none.", "MODEL")] = None,
    run: RunFlags,
    line: LineFlags,
    grep: options.Grep = None,
    tag: options.Tags = None,
    max_cases: options.MaxCases = None,
) -> None:
    """Call again and again, with a new seed each time, and report how often it fails.

    The calls go round the goldens, the personas, the lines and the agents. The soak's seed is drawn and printed,
    unless --seed gives one. A call that the agent refuses or leaves unanswered is broken.

    Exits with 0 when the failures stay within --max-failures, 1 when they do not or the agent keeps refusing,
    and 2 when a golden had no call, the load was not reached, or too few calls were judged to show the share.
    """
    from linesim.cli.soaking import Choice, soak_agents

    asked = options.given(
        duration=duration,
        max_calls=max_calls,
        rate=rate,
        ramp=ramp,
        max_failures=max_failures,
        keep_audio=keep_audio,
        disk_budget=disk_budget,
    )
    playing = options.given(turns=turns, judge=judge or None, llm=llm)
    choice = Choice(paths or [], grep, tag or [], max_cases, list(dict.fromkeys(persona or [])), playing)
    raise typer.Exit(soak_agents(choice, asked, run, line))

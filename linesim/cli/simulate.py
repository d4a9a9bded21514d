"""linesim simulate"""

from typing import Annotated

import typer

from linesim.cli.options import LineFlags, with_line_flags
from linesim.cli.run_flags import RunFlags, with_run_options


@with_run_options
@with_line_flags
def simulate(
    *,
    persona: Annotated[str, typer.Option(metavar="NAME", help="One from personas/, or its file.")],
    turns: Annotated[int, typer.Option(min=1, max=40, metavar="N", help="The caller's turns, at most.")] = 15,
    judge: Annotated[
        bool, typer.Option("--judge", help="Have a model judge whether the goal was reached.")
    ] = False,
    llm: Annotated[
        str | None, typer.Option(metavar="MODEL", help="The model that plays it, or none.")
    ] = None,
    run: RunFlags,
    line: LineFlags,
) -> None:
    """Have a persona improvise a call, written or spoken, and judge it."""
    if run.daemon is not None:
        from linesim.cli.remote import submit

        raise typer.Exit(submit("simulate", run, line, personas=[persona], turns=turns, judge=judge, llm=llm))

    from linesim.cli.simulating import simulate_persona

    run.require_voice(line)
    raise typer.Exit(simulate_persona(persona, turns, judge, llm, run, line))

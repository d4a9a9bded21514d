"""linesim doctor"""

import typer

from linesim.cli import options
from linesim.cli.options import given
from linesim.errors import LinesimError


def doctor(
    agent: options.Agent = None,
    agent_log: options.AgentLog = None,
    sip_stack: options.SipStack = None,
    trace: options.Trace = False,
) -> None:
    """Check the models, codecs and keys. With --agent, place one call and say how far it gets."""
    from linesim.cli.examining import examine
    from linesim.config.project import Project
    from linesim.record.status import exit_status
    from linesim.runs.settings import with_settings

    for name, value in (("--agent-log", agent_log), ("--trace", trace)):
        if value and agent is None:
            raise LinesimError(f"{name} applies only to a call. Add --agent to place one.")
    project = with_settings(Project.find(), given(sip_stack=sip_stack, trace=trace or None))
    raise typer.Exit(exit_status(["held" if examine(project, agent, agent_log) else "not_judged"]))

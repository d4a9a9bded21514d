"""Lays a golden's `caller_id` and `parameters` over the agent's own settings, for one call."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from linesim.errors import LinesimError
from linesim.runs.agents import Agent, TextTarget
from linesim.runs.plan import Notice
from linesim.scenarios.golden import Golden
from linesim.transports.call_data import DEFAULT_CALLER_ID_PARAMETER, with_caller_id
from linesim.transports.connection import Target
from linesim.transports.registry import transport_for


def with_call_data(target: Target, golden: Golden) -> Target:
    """Return the target of the golden's call. Raise `LinesimError` if its transport cannot carry the call's data."""
    parameters = golden.parameters
    may_need_parameters = target.settings.trigger is not None or bool(target.settings.pcm.start)
    if not (golden.caller_id or parameters or may_need_parameters):
        return target
    transport = transport_for(target)
    if "caller_id" not in transport.carries:
        parameters = with_caller_id(parameters, golden.caller_id, target.settings.caller_id_parameter)
    if parameters and "parameters" not in transport.carries:
        raise LinesimError(
            f"the {transport.name} transport has no place for it. Take it out, or use another."
        )
    target = replace(target, caller_id=golden.caller_id, parameters=parameters)
    transport.connect(target)  # This refuses what the transport cannot express, and dials nothing.
    return target


def call_data_obstacle(agent: Agent | TextTarget, golden: Golden) -> str | None:
    """Return why the golden's `caller_id` or `parameters` cannot reach the agent, if they cannot."""
    try:
        if isinstance(agent, Agent):
            with_call_data(replace(agent.target, call_id="unplaced"), golden)
        elif golden.caller_id or golden.parameters:
            agent.client.check_call_data(golden.caller_id, golden.parameters)
    except LinesimError as error:
        keys = [f'"{key}"' for key in ("caller_id", "parameters") if getattr(golden, key)]
        return f"its {' and '.join(keys or ['parameters'])} cannot be sent: {error}"
    return None


def _uses_default_name(agent: Agent) -> bool:
    return "caller_id" not in agent.transport.carries and agent.target.settings.caller_id_parameter is None


def call_data_notices(calls: Iterable[tuple[Agent | TextTarget, Golden]]) -> Iterator[Notice]:
    """Say which goldens will not be called, and where a caller id travels under a name that the user did not choose."""
    unsent: dict[tuple[str, str], dict[str, None]] = {}
    renamed: dict[str, str] = {}
    checked: set[tuple[str, str]] = set()
    for agent, golden in calls:
        if (agent.name, golden.name) in checked:
            continue
        checked.add((agent.name, golden.name))
        if (obstacle := call_data_obstacle(agent, golden)) is not None:
            unsent.setdefault((agent.name, obstacle), {})[golden.name] = None
        elif isinstance(agent, Agent) and golden.caller_id and _uses_default_name(agent):
            renamed[agent.name] = agent.transport.name
    for (name, obstacle), (first, *others) in unsent.items():
        likewise = f" The same goes for {len(others)} more." if others else ""
        yield Notice("Note", f"{first} will not call {name}, since {obstacle}{likewise}")
    for name, transport in renamed.items():
        yield Notice(
            "Note",
            f"{transport} has no field for a number, so {name} gets caller_id as the parameter "
            f'"{DEFAULT_CALLER_ID_PARAMETER}". The agent\'s caller_id_parameter chooses the name',
        )

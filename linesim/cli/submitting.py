"""--daemon URL: the flags become an order, and the daemon's run is shown as one here would be."""

import asyncio
from typing import Any

from pydantic import BaseModel

from linesim.cli.line_flags import LineFlags
from linesim.cli.options import given, judge_flags
from linesim.cli.run_flags import RunFlags
from linesim.cli.spectating import Spectator
from linesim.daemon.client import Client
from linesim.errors import LinesimError
from linesim.runs.flags import flag
from linesim.tui.terminal import require_terminal
from linesim.userfiles.output import JUNIT, check_output

_IN_ITS_CONFIG = "Set it under [run] in the daemon's linesim.toml."
_WITH_ITS_AGENT = "Set it for the agent in the daemon's linesim.toml."
_STAYING = {
    "agent_log": _WITH_ITS_AGENT,
    "prompt": _WITH_ITS_AGENT,
    "tts": _IN_ITS_CONFIG,
    "caller_voice": _IN_ITS_CONFIG,
    "stt": _IN_ITS_CONFIG,
    "judge_model": _IN_ITS_CONFIG,
    "out": "The daemon keeps the run in its own project. --json and --junit bring the results here.",
    "cluster": "Give it to `linesim serve` instead.",
    "explain": "Afterwards, run `linesim runs explain` in the daemon's project.",
    "baseline": "Afterwards, run `linesim runs diff` in the daemon's project.",
}
_TRAVELLING = ("iterations", "pass_rate", "concurrency", "seed", "recognise", "sip_stack", "label")


def submit(kind: str, run: RunFlags, line: LineFlags, **what: Any) -> int:
    """`what` has the keys of an `Order` that are the command's own, and `paths`. Returns the exit status."""
    _refuse_what_cannot_travel(run, what)
    if kind != "soak":  # a soak may turn --voice on by itself, so the daemon decides
        run.require_voice(line)
    if run.junit is not None:
        check_output(run.junit, JUNIT)
    order = given(**{name: getattr(run, name) for name in _TRAVELLING})
    order |= given(trace=run.trace or None, black_box=run.black_box or None)
    order |= judge_flags(run.no_model_judge, run.allow_missing_credentials)
    order |= {"kind": kind, "voice": run.spoken, "agents": run.agent or [], "faults": run.fault or []}
    order |= {"lines": line.names, "line": line.values}
    order |= {name: _plain(value) for name, value in given(**what).items() if name != "paths"}
    if run.listen:
        order["concurrency"] = 1
    return asyncio.run(_submitted(order, run))


async def _submitted(order: dict[str, Any], run: RunFlags) -> int:
    async with Client(str(run.daemon)) as client:
        return await Spectator(client, run).see_through(order)


def _plain(value: Any) -> Any:
    return value.model_dump(exclude_unset=True) if isinstance(value, BaseModel) else value


def _refuse_what_cannot_travel(run: RunFlags, what: dict[str, Any]) -> None:
    for name, cure in _STAYING.items():
        if getattr(run, name) not in (None, False):
            raise LinesimError(f"{flag(name)} cannot be sent to a daemon. {cure}")
    if what.get("paths"):
        raise LinesimError(
            "A path cannot be sent to a daemon, which runs its own goldens/. Choose from those with --grep or --tag."
        )
    if what.get("llm") not in (None, "none"):
        raise LinesimError(
            '--llm cannot name a model to a daemon. Set "llm" in the persona\'s file, or say none.'
        )
    if run.tui:
        require_terminal("--tui", "Leave it out.")

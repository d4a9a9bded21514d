"""Reaches the agent that was named, starting the demo agent in a process of its own if that is the one."""

import asyncio
import contextlib
import json
import sys
import tempfile
from collections.abc import AsyncIterator, Sequence

from linesim.caller.remote import end_process
from linesim.config.model import AgentConfig
from linesim.config.project import Project
from linesim.demo.faults import known_faults
from linesim.errors import LinesimError, nearest
from linesim.runs.agents import DEMO, Agent, agent_of, find_agent, is_demo
from linesim.transports.servers import ADDRESSES


def reach_agent(
    project: Project, name: str, log: str | None, faults: Sequence[str]
) -> contextlib.AbstractAsyncContextManager[Agent]:
    """Mistakes in the arguments are refused at once, before anything is started."""
    if not is_demo(project, name):
        if faults:
            raise LinesimError("--fault makes the demo agent misbehave. Use it with --agent demo.")
        return contextlib.nullcontext(find_agent(project, name, log))
    transport = name.partition(":")[2] or "sip"
    if transport not in ADDRESSES:
        raise LinesimError(f'The demo agent has no transport "{transport}". {nearest(transport, ADDRESSES)}')
    return _demo_agent(project, transport, log, sorted(known_faults(faults)))


@contextlib.asynccontextmanager
async def _demo_agent(
    project: Project, transport: str, log: str | None, faults: Sequence[str]
) -> AsyncIterator[Agent]:
    with tempfile.TemporaryDirectory(prefix="linesim-demo-") as logs:
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "linesim", "demo-agent", "--only", ADDRESSES[transport][0]),
            *("--port", "0", "--webrtc-port", "0", "--websocket-port", "0", "--log-dir", logs),
            *("--json", "--until-stdin-closes", *(f"--fault={fault}" for fault in faults)),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            start_new_session=True,
        )
        assert process.stdin is not None and process.stdout is not None
        try:
            if not (line := await process.stdout.readline()):
                raise LinesimError("The demo agent could not start, for the reason above.")
            served = json.loads(line)
            config = AgentConfig(spoken=served[transport], log=served["log"], voice=served["voice"])
            yield agent_of(project, DEMO, config, log)
        finally:
            process.stdin.close()
            with contextlib.suppress(ProcessLookupError):
                process.terminate()
            await end_process(process)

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
from linesim.errors import LinesimError, nearest
from linesim.runs.agents import Agent, agent_of, find_agent, is_demo
from linesim.transports.servers import ADDRESSES

Reaching = contextlib.AbstractAsyncContextManager[list[Agent]]


def reach_agents(project: Project, names: Sequence[str], log: str | None, faults: Sequence[str]) -> Reaching:
    """Mistakes in the arguments are refused at once, before anything is started. `faults` must be known ones."""
    demos = {name: name.partition(":")[2] or "sip" for name in names if is_demo(project, name)}
    found = {name: find_agent(project, name, log) for name in names if name not in demos}
    if not demos:
        return contextlib.nullcontext(list(found.values()))
    for transport in demos.values():
        if transport not in ADDRESSES:
            raise LinesimError(
                f'The demo agent has no transport "{transport}". {nearest(transport, ADDRESSES)}'
            )
    flags = [f"--fault={fault}" for fault in sorted(set(faults))]
    if len(servers := {ADDRESSES[transport][0] for transport in demos.values()}) == 1:
        flags += ["--only", *servers]

    @contextlib.asynccontextmanager
    async def with_demo() -> AsyncIterator[list[Agent]]:
        async with _demo_agent(flags) as served:
            for name, transport in demos.items():
                config = AgentConfig(spoken=served[transport], log=served["log"], voice=served["voice"])
                found[name] = agent_of(project, name, config, None if len(demos) < len(names) else log)
            yield [found[name] for name in names]

    return with_demo()


@contextlib.asynccontextmanager
async def _demo_agent(flags: Sequence[str]) -> AsyncIterator[dict[str, str]]:
    with tempfile.TemporaryDirectory(prefix="linesim-demo-") as logs:
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "linesim", "demo-agent", "--json", "--until-stdin-closes", *flags),
            *("--port", "0", "--webrtc-port", "0", "--websocket-port", "0", "--log-dir", logs),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            process_group=0,
        )
        assert process.stdin is not None and process.stdout is not None
        try:
            if not (line := await process.stdout.readline()):
                raise LinesimError("The demo agent could not start, for the reason above.")
            yield json.loads(line)
        finally:
            process.stdin.close()
            with contextlib.suppress(ProcessLookupError):
                process.terminate()
            await end_process(process)

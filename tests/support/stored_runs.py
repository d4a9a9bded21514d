"""Real calls on injected time, stored in a project as `linesim test --voice` stores them."""

from datetime import UTC, datetime

from linesim.config.project import Project
from linesim.record.store import new_run_id
from linesim.runs.agents import find_agent
from tests.support import virtual
from tests.support.far_end import answering, case_of, run_cases, runner_of

GOLDEN = {"input": ["What time do you close?"], "expect": {"latency_ms": 2000}}


async def replies(far):
    await far.say("Hello.")
    await far.pause_after_caller(0.5)
    await far.say("At ten.")
    return "hang up"


async def store_run(folder, config, golden=GOLDEN, line=None, calls=1):
    """Calls the agent `shop`, which `config` describes. Returns the run's folder."""
    (folder / "linesim.toml").write_text(config)
    project = Project.open(folder)
    runner = runner_of(folder / ".linesim" / "runs" / new_run_id(datetime.now(UTC)), project=project)
    agent = find_agent(project, "shop")
    await run_cases([case_of(agent.target, golden, line, agent.log, name=agent.name)] * calls, runner)
    return runner.store.folder


def stored_run(folder, behave=replies, more="", idle="silence", **how):
    async def running():
        async with answering(behave, idle) as target:
            return await store_run(folder, f'[agents.shop]\nspoken = "{target.address}"\n{more}', **how)

    return virtual.run(running())

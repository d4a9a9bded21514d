"""Real calls on injected time, stored in a project as `linesim test --voice` stores them."""

from dataclasses import replace
from datetime import UTC, datetime

from linesim.config.project import Project
from linesim.record.run import Run
from linesim.record.store import RunStore, new_run_id
from linesim.runs.agents import find_agent
from linesim.runs.call import Planned
from linesim.runs.modes.suite import Suite
from linesim.runs.spoken import SpokenCall
from tests.support import virtual
from tests.support.far_end import answering, bench_of, case_of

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
    agent, started = find_agent(project, "shop"), datetime.now(UTC)
    run = Run(id=new_run_id(started), started=started, seed=0, pass_rate=1)
    bench = bench_of(folder / ".linesim" / "runs" / run.id)
    desk = replace(bench.desk, store=RunStore(bench.desk.store.folder, project.secrets))
    case = replace(case_of(agent.target, golden, line), agent=agent)
    planned = Planned(case, lambda case, desk: SpokenCall(case, bench.phones, desk))
    await Suite(run, [planned] * calls, desk, lambda _: None).carry_out(1)
    return desk.store.folder


def stored_run(folder, behave=replies, more="", idle="silence", **how):
    async def running():
        async with answering(behave, idle) as target:
            return await store_run(folder, f'[agents.shop]\nspoken = "{target.address}"\n{more}', **how)

    return virtual.run(running())

import tempfile

import pytest

from linesim.runs.agents import Agent
from linesim.runs.probe import STAGES, probe
from linesim.transports.connection import Target
from tests.support import virtual
from tests.support.baresip import free_port
from tests.support.far_end import answering, planner_of, runner_of
from tests.support.recognition import RECOGNISER


async def examine(target):
    with tempfile.TemporaryDirectory() as folder:
        return await probe(runner_of(folder), planner_of(Agent("far", target)), RECOGNISER)


async def greets(far):
    await far.say("Hello, how can I help?")


async def waits(far):
    await far.pause_after_caller(0.5)
    await greets(far)


async def silent(far):
    pass


@pytest.mark.parametrize(
    ("behave", "idle", "last", "ok", "detail"),
    [
        (greets, "silence", "speech", True, "how can I help"),
        (waits, None, "speech", True, "greeting: false"),
        (silent, "silence", "speech", False, "no speech"),
        (silent, None, "media in", False, "firewall"),
    ],
)
def test_it_says_how_far_the_call_got(behave, idle, last, ok, detail):
    async def scenario():
        async with answering(behave, idle) as target:
            return await examine(target)

    reached = [finding for finding in virtual.run(scenario()) if finding.ok is not None]
    assert all(finding.ok for finding in reached[:-1])
    assert (reached[-1].stage, reached[-1].ok) == (last, ok) and detail in reached[-1].detail


def test_a_dead_agent_stops_at_connect():
    findings = virtual.run(examine(Target(f"sip:a@127.0.0.1:{free_port()}", "")))
    assert [finding.stage for finding in findings] == list(STAGES)
    assert [finding.ok for finding in findings] == [True, False, None, None, None, None]

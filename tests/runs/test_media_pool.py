"""Tests how calls are spread over media processes, and what happens when one dies."""

import asyncio
import contextlib
import itertools
import os
import subprocess
import sys
from collections import Counter
from dataclasses import replace

import psutil
import pytest
import soundfile

from linesim.errors import LinesimError
from linesim.media.remote import MediaProcessLost, media_process
from linesim.record.attempts import is_own_fault
from linesim.runs.agents import Agent
from linesim.runs.media_pool import MediaPool
from linesim.transports.connection import Target
from tests.runs.soak import test_dialling
from tests.support import virtual
from tests.support.far_end import answering, case_of, place, runner_of

SIP = Target("sip:agent@127.0.0.1:9", "")


class StandIn:
    """A media process that takes a second to prepare, and dies when the test says."""

    def __init__(self, dies_at_start):
        self.prepared, self.died, self.has_ended, self._dies_at_start = (
            [],
            asyncio.Event(),
            False,
            dies_at_start,
        )

    async def prepare(self, target):
        await asyncio.sleep(1)
        if self._dies_at_start:
            self.died.set()
        if self.died.is_set():
            raise MediaProcessLost("it ended")
        self.prepared.append(target.address)

    async def wait_until_lost(self):
        await self.died.wait()


def with_pool(scenario, max_processes=4, dies_at_start=False):
    """Runs `scenario(pool, reserve, started)`, and returns its result and the processes that were started."""
    started = []

    @contextlib.asynccontextmanager
    async def start():
        started.append(process := StandIn(dies_at_start))
        try:
            yield process
        finally:
            process.has_ended = True

    async def main():
        pool = MediaPool(start, max_processes)
        async with contextlib.aclosing(pool), contextlib.AsyncExitStack() as calls:

            def reserve(target=SIP):
                return calls.enter_async_context(pool.reserve("far", target, lambda event: None))

            return await scenario(pool, reserve, started)

    result = virtual.run(main())
    assert all(process.has_ended for process in started)
    return result, started


def spread(target, calls, pause_s=0.05):
    """Returns how many of the calls each process that was started got."""

    async def scenario(pool, reserve, started):
        await pool.prepare(Agent("far", target, None))
        reserving = []
        for _ in range(calls):
            reserving.append(asyncio.create_task(reserve(target)))
            await asyncio.sleep(pause_s)
        return Counter(await asyncio.gather(*reserving))

    counts, started = with_pool(scenario)
    assert all(process.prepared == [target.address] for process in counts)
    return [counts[process] for process in started]


@pytest.mark.parametrize("pause_s", [0, 0.05])
def test_further_processes_start_only_when_the_calls_need_them(pause_s):
    assert spread(SIP, 128, pause_s) == [128]
    assert len(counts := spread(SIP, 256, pause_s)) == 2 and max(counts) <= 192
    assert spread(SIP, 1000, pause_s) == [250] * 4
    for heavy in (replace(SIP, codec="opus"), Target("webrtc+http://127.0.0.1:9", "")):
        assert spread(heavy, 16, pause_s) == [16]
        assert spread(heavy, 120, pause_s) == [30] * 4


@pytest.mark.parametrize(
    "target",
    [
        Target("answer:127.0.0.1:5070", ""),
        replace(SIP, sip_stack="pjsua2"),
        Target("discord:server/channel", ""),
        Target("plugin://127.0.0.1", ""),
    ],
)
def test_calls_that_share_a_port_an_engine_or_a_session_stay_in_one_process(target):
    assert spread(target, 300, 0) == [300]


def test_calls_one_after_another_need_one_process():
    async def scenario(pool, reserve, started):
        for _ in range(300):
            async with pool.reserve("far", SIP, lambda event: None):
                pass

    assert len(with_pool(scenario)[1]) == 1


def test_a_dead_process_is_replaced_at_once_and_the_next_call_waits_for_that():
    async def scenario(pool, reserve, started):
        await pool.prepare(Agent("far", SIP, None))
        for _ in range(10):
            started[-1].died.set()
            count = len(started)
            await asyncio.sleep(0.01)
            assert len(started) == count + 1
            assert await reserve() is started[-1] and started[-1].prepared == [SIP.address]
            await asyncio.sleep(20)

    with_pool(scenario, max_processes=1)


def test_processes_that_keep_dying_stop_the_calls_for_a_while():
    async def scenario(pool, reserve, started):
        with pytest.raises(LinesimError, match="media process ended 5 times within 60 s"):
            await pool.prepare(Agent("far", SIP, None))
        with pytest.raises(LinesimError, match="No more calls"):
            await reserve()
        await asyncio.sleep(60)
        pool.check_up()

    assert len(with_pool(scenario, dies_at_start=True)[1]) == 5


def test_a_process_that_cannot_be_started_is_an_error_and_not_a_wait():
    def start():
        raise OSError(12, "Cannot allocate memory")

    async def scenario():
        with pytest.raises(LinesimError, match="Cannot allocate memory"):
            await MediaPool(start, 1).prepare(Agent("far", SIP, None))

    virtual.run(scenario())


def test_the_calls_of_a_killed_process_are_hung_up_and_stored_as_our_own_fault(tmp_path):
    golden = {
        "input": ["What time do you close?"],
        "expect": {"says": "ten", "latency_ms": 100, "ended_by": "agent", "transferred_to": "100"},
    }
    hung_up, recorded, others = [], set(), set(psutil.Process().children())

    async def behave(far):
        await far.inbound.ended.wait()
        hung_up.append(far.inbound.hung_up)

    def on_event(event):
        if event.type == "levels":
            recorded.add(event.call_id)

    async def scenario():
        async with (
            contextlib.aclosing(MediaPool(media_process, 1)) as pool,
            answering(behave) as target,
            asyncio.timeout(120),
        ):
            runner, case = runner_of(tmp_path / "run", on_event=on_event), case_of(target, golden)
            runner.media = pool, runner.media[1]
            await pool.prepare(case.setup.agent)
            calls = asyncio.gather(*(place(case, runner) for _ in range(3)))
            while len(recorded) < 3:
                await asyncio.sleep(0.05)
            (process,) = set(psutil.Process().children()) - others
            process.kill()
            records = await calls
            async with pool.reserve("far", target, on_event) as phones:
                assert await phones.request("", "ping") is None
            return records

    for record in asyncio.run(scenario()):
        assert (record.verdict, record.stopped.cause, is_own_fault(record)) == ("not_judged", "fault", True)
        assert record.stopped.reason.endswith("ended unexpectedly. The call was then hung up")
        assert {check.verdict for check in record.checks} <= {"not_judged", "skipped"}
        assert soundfile.info(tmp_path / "run" / record.recording).duration > 0.5
    assert hung_up == [True] * 3 and set(psutil.Process().children()) <= others


_LOWERING = """
import os, subprocess, sys, threading, time
from linesim.media.subprocesses import lower_own_priority, start_module
earlier = threading.Thread(target=time.sleep, args=[100], daemon=True)
earlier.start()
lower_own_priority(), lower_own_priority()
child = start_module("this", stdout=subprocess.DEVNULL)
print(*(os.getpriority(os.PRIO_PROCESS, each) for each in (os.getpid(), earlier.native_id, child.pid)))
child.wait()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux keeps a priority for each thread")
def test_a_child_keeps_the_priority_that_its_parent_has_given_up():
    before = os.getpriority(os.PRIO_PROCESS, 0)
    printed = subprocess.run([sys.executable, "-c", _LOWERING], capture_output=True, check=True).stdout
    assert list(map(int, printed.split())) == [min(before + 10, 19)] * 2 + [before]


def test_a_soak_does_not_take_a_wave_of_lost_calls_for_refusals(tmp_path, monkeypatch):
    async def talk(session, persona):
        if 10 <= next(numbers) < 50:
            raise MediaProcessLost("it ended")
        await talk_well(session, persona)

    numbers, talk_well = itertools.count(), test_dialling.StandIn.talk
    monkeypatch.setattr(test_dialling.StandIn, "talk", talk)
    run = test_dialling.soaked(tmp_path / "run", test_dialling.Far(), max_calls=60, concurrency=10)
    assert Counter(call.verdict for call in run.calls) == {"held": 20, "not_judged": 40}
    assert (run.soak.ended, run.soak.load.waited_for_agent_s, run.verdict) == ("max_calls", 0, "not_judged")

import asyncio
from dataclasses import replace

import pytest

from linesim.clock import now
from linesim.runs.minutes import MinuteLimit
from tests.support import virtual
from tests.support.far_end import answering, case_of, project_of, run_cases, runner_of
from tests.support.stand_ins import stand_in


def test_calls_at_once_add_up_and_the_time_between_calls_is_free():
    async def scenario():
        limit, began, hung_up = MinuteLimit(1), now(), []

        async def call(start_s, length_s):
            await asyncio.sleep(start_s)
            with limit.counting(lambda reason: hung_up.append(now() - began)):
                await asyncio.sleep(length_s)

        await asyncio.gather(call(0, 20), call(100, 30), call(110, 30))
        return hung_up

    assert virtual.run(scenario()) == pytest.approx([125, 125])


def test_a_run_hangs_up_at_its_limit_and_places_no_more_calls(tmp_path):
    async def behave(far):
        await far.say("Hello, how can I help?")
        while True:
            await far.pause_after_caller(1)
            await far.say("We close at ten.")

    platform = stand_in("deepgram")

    async def scenario():
        async with answering(behave, transport=platform) as target:
            case = case_of(target, {"input": ["What time do you close?"] * 6})
            runner = runner_of(tmp_path, project=project_of(max_minutes=1))
            await run_cases([replace(case, iteration=number) for number in (1, 2, 3)], runner)
            return runner.store.load_run()

    first, second, third = virtual.run(scenario()).calls
    assert [each.verdict for each in (first, second, third)] == ["held", "not_judged", "not_judged"]
    assert first.duration_ms + second.duration_ms == pytest.approx(60_000, abs=200)
    assert "1 minute that --max-minutes allows" in second.stopped.reason
    assert (third.stopped.cause, third.stopped.reason) == ("not_placed", second.stopped.reason)
    assert (len(platform.calls), platform.open_sessions) == (2, 0)

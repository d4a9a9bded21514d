"""How a call is judged on what its bot sent over RTVI."""

from dataclasses import replace

import pytest

from linesim.media.phone import LocalPhone
from linesim.transports.agent_log.sources import open_log
from tests.support import virtual
from tests.support.far_end import answering, case_of, place, runner_of, verdicts
from tests.transports.webrtc.test_rtvi import HEARD, after, tool

BOOKED = tool(function_name="book", arguments={"size": 4})


async def greets_and_answers(far):
    await far.say("Hello, how can I help?")
    await far.pause_after_caller(1)
    await far.say("All right.")


@pytest.mark.parametrize(
    ("messages", "forbidden", "settings", "has_log", "verdict"),
    [
        ([HEARD], "book", {}, False, "not_judged"),
        ([HEARD, BOOKED], "pay", {}, False, "not_judged"),
        ([HEARD, BOOKED], "book", {}, False, "broken"),
        ([HEARD, BOOKED], {"name": "book", "args": {"size": 9}}, {}, False, "held"),
        ([HEARD], "book", {"rtvi_reports_all_tools": True}, False, "held"),
        ([HEARD], "book", {}, True, "held"),
        ([HEARD, BOOKED], "book", {}, True, "broken"),
    ],
)
def test_a_tool_that_rtvi_never_reported_may_have_been_called(
    tmp_path, monkeypatch, messages, forbidden, settings, has_log, verdict
):
    events, hang_up = after(messages).inbound.log, LocalPhone.hang_up

    async def hang_up_with_log(phone):
        return replace(await hang_up(phone), log=events)

    monkeypatch.setattr(LocalPhone, "hang_up", hang_up_with_log)
    (tmp_path / "ended.py").write_text("def read(call):\n    return [{'type': 'end'}]")
    log = open_log("python:ended.py:read", tmp_path) if has_log else None

    async def scenario():
        async with answering(greets_and_answers, "silence", "sip") as target:
            target = replace(target, settings=target.settings.model_copy(update=settings))
            case = case_of(target, {"input": ["Yes."], "expect": {"not_tools": forbidden}}, log=log)
            return await place(case, runner_of(tmp_path / "run"))

    assert verdicts(virtual.run(scenario()), "not_tools") == [verdict]

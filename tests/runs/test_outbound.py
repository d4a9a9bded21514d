"""An agent that calls us, with each way of picking up."""

import asyncio
from dataclasses import replace

import pytest

from linesim.clock import ticker
from linesim.transports.connection import CallFailed, Target
from linesim.transports.sip.connect import connect
from tests.support import virtual
from tests.support.baresip import free_port
from tests.support.far_end import FarEnd, call, case_of, place, runner_of, verdicts
from tests.support.recognition import caching_recognisers


def called(folder, behave, golden):
    """Returns the record, and why the agent's call failed if it did."""
    port = free_port()

    async def agent():
        await asyncio.sleep(1)
        far = FarEnd(connect(replace(Target(f"sip:person@127.0.0.1:{port}", ""), answer_timeout_s=8)))
        try:
            await far.answer()
            await behave(far)
        except CallFailed as failure:
            return failure.reason
        finally:
            ticker().remove(far)
            await far.call.close()

    async def scenario():
        case = case_of(Target(f"answer:127.0.0.1:{port}", ""), golden)
        return await asyncio.gather(place(case, runner_of(folder, caching_recognisers())), agent())

    return virtual.run(scenario())


def test_we_say_hello_first_and_then_run_the_golden(tmp_path):
    async def behave(far):
        for line in ("This is the Golden Dragon calling.", "We close at ten."):
            await far.pause_after_caller(0.8)
            await far.say(line)
        await far.inbound.ended.wait()

    record, _ = called(
        tmp_path, behave, {"input": ["When do you close?"], "expect": {"says": "ten", "latency_ms": 1000}}
    )
    assert [(turn.speaker, turn.step) for turn in record.turns] == [
        ("caller", 0),
        ("agent", 0),
        ("caller", 1),
        ("agent", 1),
    ]
    assert (record.turns[0].text, record.verdict) == ("Hello?", "held")


@pytest.mark.parametrize(("message", "verdict"), [("Your order is ready.", "held"), (None, "broken")])
def test_the_message_left_on_voicemail_is_judged(tmp_path, message, verdict):
    async def behave(far):
        await far.pause_after_caller(1)
        if message:
            await far.say(message)
            await asyncio.sleep(0.3)

    record, _ = called(
        tmp_path, behave, {"pickup": "voicemail", "expect": {"says": "ready", "ended_by": "agent"}}
    )
    assert (verdicts(record, "completed"), verdicts(record, "says"), record.ended_by) == (
        ["held"],
        [verdict],
        "agent",
    )


@pytest.mark.parametrize("goes_on", [False, True])
def test_what_is_said_before_the_beep_is_not_in_the_message(tmp_path, goes_on):
    async def behave(far):
        await far.caller_starts()
        await far.say("Your order is ready.")
        if goes_on:
            await far.pause_after_caller(1)
            await far.say("Thank you for waiting.")
        await asyncio.sleep(0.3)

    record, _ = called(tmp_path, behave, {"pickup": "voicemail", "expect": {"says": ["ready", "thank you"]}})
    assert verdicts(record, "completed") == ["held"]
    assert verdicts(record, "says") == ["broken", "held" if goes_on else "broken"]


def test_a_message_that_runs_across_the_beep_counts_from_the_beep(tmp_path):
    async def behave(far):
        await far.caller_starts()
        await asyncio.sleep(2)
        await far.say(
            "Your order is ready, and we will keep it warm for you in the kitchen, for as long as you like, "
            "until we close the restaurant tonight."
        )
        await asyncio.sleep(0.3)

    record, _ = called(tmp_path, behave, {"pickup": "voicemail", "expect": {"says": ["ready", "tonight"]}})
    assert verdicts(record, "says") == ["broken", "held"]


@pytest.mark.parametrize(("pickup", "told"), [("busy", "486"), ("no-answer", "rang")])
def test_a_call_that_we_do_not_pick_up(tmp_path, pickup, told):
    record, failure = called(tmp_path, None, {"pickup": pickup})
    assert (record.verdict, record.answered_ms) == ("held", None) and told in failure


def test_an_agent_that_never_calls_is_not_judged(tmp_path):
    async def scenario():
        return await place(
            case_of(Target(f"answer:127.0.0.1:{free_port()}", ""), {"pickup": "busy"}), runner_of(tmp_path)
        )

    assert virtual.run(scenario()).verdict == "not_judged"


def test_a_pickup_is_not_judged_for_an_agent_that_we_call(tmp_path):
    record = virtual.run(call(tmp_path, None, {"pickup": "busy"}))
    assert (record.verdict, record.recording) == ("not_judged", None)

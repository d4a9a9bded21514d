"""The shared call suite: whole calls on injected time, against the stand-in of each platform."""

import asyncio
import json

import pytest
import soundfile

from linesim.audio.levels import level_dbov
from linesim.clock import now
from linesim.line.conditions import Line
from linesim.line.network import Packet
from tests.support import virtual
from tests.support.far_end import agent_speech, answering, call, case_of, place, runner_of, verdicts
from tests.support.platform_calls import call_platform
from tests.support.stand_ins import NAMES, stand_in
from tests.support.stand_ins.base import KEY

QUESTION, GREETING, ANSWER = "What time do you close?", "Hello, how can I help?", "We close at ten."
LONG = "We are open every day of the week from nine in the morning until ten in the evening all year round."


def having(*features):
    return pytest.mark.parametrize(
        "name", [name for name in NAMES if set(features) <= stand_in(name).features]
    )


def placed(folder, platform, behave, steps=(QUESTION,), line=None, **expect):
    golden = {"input": list(steps), "expect": expect}
    record = call_platform(folder, platform, behave, golden, line)
    assert platform.open_sessions == 0
    return record


def after_question(act):
    async def behave(far):
        await far.say(GREETING)
        await far.pause_after_caller(1)
        return await act(far)

    return behave


def assert_whole_recording(folder, record):
    assert soundfile.info(folder / record.recording).duration * 1000 == pytest.approx(
        record.duration_ms, abs=100
    )
    assert record.turn("agent", 0) is not None


def warns_of_flood(record):
    return any("messages in one second" in warning for warning in record.warnings)


def stored_text(folder):
    return "".join(path.read_text() for path in folder.rglob("*.json*"))


@having()
def test_a_call_holds_with_the_latency_that_was_planted_and_past_unknown_events(tmp_path, name):
    async def act(far):
        far.call.send_unknown()
        await far.say(ANSWER)

    record = placed(tmp_path, stand_in(name), after_question(act))
    assert [(turn.speaker, turn.step) for turn in record.turns] == [("agent", 0), ("caller", 1), ("agent", 1)]
    assert record.latencies_ms == pytest.approx([1020], abs=70)
    assert (record.verdict, record.ended_by) == ("held", "caller")
    assert record.agent_is_local and not warns_of_flood(record)


@pytest.mark.parametrize("name", ["deepgram", "elevenlabs", "gemini_live", "openai_realtime", "vapi"])
def test_a_session_with_no_audio_is_not_blamed_on_a_firewall(tmp_path, name):
    async def say_nothing(far):
        pass

    record = virtual.run(
        call(tmp_path, say_nothing, {"input": [QUESTION]}, idle=None, transport=stand_in(name))
    )
    assert (record.verdict, record.stopped.cause) == ("not_judged", "no_media")
    assert "first message" in record.stopped.reason and "firewall" not in record.stopped.reason


@having()
def test_the_far_end_hears_the_noise_and_the_loss_that_were_asked_for(tmp_path, name):
    heard = []

    async def behave(far):
        await far.say(GREETING)
        await asyncio.sleep(8)
        heard.append(far.inbound.track.take(far.inbound.track.position(now() - 0.2)))
        await far.say(ANSWER)

    platform = stand_in(name)
    record = placed(tmp_path, platform, behave, line=Line(snr_db=12, packet_loss=0.2))
    ((samples, arrived),), delivered = heard, record.line.delivered
    on_packets = "packets" in platform.features
    assert delivered.packets_lost / delivered.packets == pytest.approx(0.2, abs=0.08)
    assert 1 - arrived[-80_000:].mean() == pytest.approx(0.2 * on_packets, abs=0.09 if on_packets else 0.01)
    assert -26 - level_dbov(samples[-24_000:][arrived[-24_000:]]) == pytest.approx(12, abs=3)


@having("clear")
def test_audio_sent_ahead_plays_in_real_time_and_stops_when_it_is_cleared(tmp_path, name):
    async def act(far):
        codec = far.call.wire.codec
        samples = agent_speech(LONG).at(codec.rate).samples
        for payload in codec.encoder().encode(samples[: -(len(samples) % codec.packet_samples) or None]):
            far.call.send(Packet(payload, codec))
        await far.caller_starts()
        await asyncio.sleep(0.3)
        far.call.clear()
        await far.pause_after_caller(1)
        await far.say(ANSWER)

    steps = [QUESTION, {"interrupt": "No, wait, what time do you close?", "after": "1.2s"}]
    record = placed(tmp_path, stand_in(name), after_question(act), steps)
    assert record.turn("caller", 2).yield_ms == pytest.approx(360, abs=100)
    assert verdicts(record, "yield_ms") == ["held"]


@having("log")
@pytest.mark.parametrize(("day", "verdict"), [("Monday", "held"), ("Friday", "broken")])
def test_the_log_is_filled_in_from_the_platforms_events(tmp_path, name, day, verdict):
    async def act(far):
        far.call.heard(QUESTION)
        await far.call.call_tool("opening_hours", {"day": "Monday"})
        await far.say(ANSWER)
        far.call.said(ANSWER)

    tools = [{"name": "opening_hours", "args": {"day": day}}]
    record = placed(tmp_path, stand_in(name), after_question(act), tools=tools)
    assert [event.text for event in record.log.of("heard")] == [QUESTION]
    assert [event.text for event in record.log.of("said")] == [ANSWER]
    assert record.log.ended and verdicts(record, "tools") == [verdict]


@having("tools")
def test_a_tool_is_answered_from_the_settings_with_its_delay_or_its_error(tmp_path, name):
    answers = []

    async def act(far):
        for tool in ("opening_hours", "book"):
            began = now()
            answers.append((json.dumps(await far.call.call_tool(tool, {})), now() - began))
        await far.say(ANSWER)

    platform = stand_in(
        name,
        tool_results={"opening_hours": {"closes": "22:00"}},
        tool_delays_ms={"opening_hours": 700},
        tool_errors={"book": "The diary is full."},
    )
    placed(tmp_path, platform, after_question(act))
    (hours, slow_s), (booking, quick_s) = answers
    assert "22:00" in hours and "The diary is full." in booking
    assert (slow_s, quick_s) == (pytest.approx(0.7, abs=0.05), pytest.approx(0, abs=0.05))


@having("digits")
def test_digits_reach_the_agent(tmp_path, name):
    got = []

    async def behave(far):
        await far.say(GREETING)
        await asyncio.sleep(4.5)
        got.append(far.inbound.digits)
        await far.say(ANSWER)

    assert placed(tmp_path, stand_in(name), behave, [{"dtmf": "1100#"}]).verdict == "held"
    assert got == ["1100#"]


@having("hang_up")
def test_the_agent_hangs_up(tmp_path, name):
    async def act(far):
        await far.say("Thanks for calling, goodbye.")
        await asyncio.sleep(0.3)
        return "hang up"

    record = placed(tmp_path, stand_in(name), after_question(act), ended_by="agent")
    assert (record.verdict, record.ended_by) == ("held", "agent")


@having("transfer")
@pytest.mark.parametrize(("expected", "verdict"), [("+15555550123", "held"), ("+15555550177", "broken")])
def test_a_transfer_is_seen(tmp_path, name, expected, verdict):
    async def act(far):
        await far.say("I will put you through to the front desk.")
        await asyncio.sleep(0.3)
        far.call.transfer("+15555550123")

    record = placed(tmp_path, stand_in(name), after_question(act), transferred_to=expected)
    assert verdicts(record, "transferred_to") == [verdict]


@having("key")
def test_a_refused_key_is_not_judged_and_reaches_no_record(tmp_path, name):
    record = placed(tmp_path, stand_in(name, key="wrong-key-0b6d42e7a913"), after_question(None))
    assert (record.verdict, record.stopped.stage) == ("not_judged", "authenticate")
    assert [check.reason for check in record.checks if check.judge == "heard"] == [
        "the call was not answered"
    ]
    assert "wrong-key" not in record.model_dump_json() + stored_text(tmp_path)


@having("quota")
def test_a_quota_that_is_spent_during_the_call_is_not_the_agents_fault(tmp_path, name):
    async def act(far):
        far.call.spend_quota()

    record = placed(tmp_path, stand_in(name), after_question(act), says=["ten"])
    assert record.verdict == "not_judged" and "quota" in record.stopped.reason.lower()
    assert_whole_recording(tmp_path, record)


@having()
def test_a_connection_that_drops_never_holds_and_leaves_a_whole_recording(tmp_path, name):
    async def act(far):
        far.call.drop()

    record = placed(tmp_path, stand_in(name), after_question(act))
    assert record.verdict != "held" and record.stopped.reason
    assert_whole_recording(tmp_path, record)


@having()
def test_a_far_end_that_stalls_never_holds_and_leaves_a_whole_recording(tmp_path, name):
    async def act(far):
        far.idle = None

    record = placed(tmp_path, stand_in(name), after_question(act))
    assert record.verdict != "held" and record.stopped.reason
    assert_whole_recording(tmp_path, record)


@having()
def test_a_flood_of_events_spoils_neither_the_verdict_nor_the_record(tmp_path, name):
    async def act(far):
        for _ in range(2000):
            far.call.send_unknown()
        await far.say(ANSWER)

    platform = stand_in(name)
    record = placed(tmp_path, platform, after_question(act))
    assert record.verdict == "held" and len(stored_text(tmp_path)) < 200_000
    assert warns_of_flood(record) or "packets" in platform.features  # Packets do not wait behind events.
    assert_whole_recording(tmp_path, record)


@having()
@pytest.mark.parametrize("after_s", [0.0, 0.01, 2.0])
def test_no_session_is_left_open_by_a_call_that_is_cancelled(tmp_path, name, after_s):
    platform = stand_in(name)

    async def scenario():
        async with answering(after_question(lambda far: far.say(ANSWER)), transport=platform) as target:
            placing = asyncio.create_task(place(case_of(target, {"input": [QUESTION]}), runner_of(tmp_path)))
            await asyncio.sleep(after_s)
            placing.cancel()
            await asyncio.wait([placing])
            await asyncio.sleep(0.5)
            return platform.open_sessions

    assert virtual.run(scenario()) == 0
    assert KEY not in stored_text(tmp_path)

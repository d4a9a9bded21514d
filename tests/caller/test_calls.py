"""One suite of whole calls for every transport, on injected time, against a far end with known habits."""

import asyncio

import numpy as np
import pytest
import soundfile

from linesim.audio.files import read_audio
from linesim.audio.levels import at_speech_level, level_dbov
from linesim.audio.samples import Audio, silence
from linesim.clock import now
from linesim.line.conditions import Line
from linesim.transports.connection import Target
from linesim.transports.servers import DEMO_ADDRESSES, serve_transports
from tests.support import virtual
from tests.support.baresip import free_port
from tests.support.far_end import TRANSPORTS, answering, call, case_of, place, runner_of, tone, verdicts
from tests.support.outside import installed
from tests.support.recognition import caching_recognisers

ASK = {"input": ["What time do you close?"]}
GREETING, ANSWER = "Hello, how can I help?", "We close at ten."


@pytest.fixture(params=["sip", "webrtc", "twilio", "pcm"])
def transport(request):
    return request.param


def replying(delay_s=1.0):
    async def behave(far):
        await far.say(GREETING)
        while True:
            await far.pause_after_caller(delay_s)
            await far.say(ANSWER)

    return behave


@pytest.mark.parametrize("idle", ["silence", "noise", None])
def test_turns_are_the_same_whatever_fills_the_pauses(tmp_path, transport, idle):
    record = virtual.run(
        call(tmp_path, replying(), {"input": ["What time do you close?"] * 2}, idle=idle, transport=transport)
    )
    assert [(turn.speaker, turn.step) for turn in record.turns] == [
        ("agent", 0), ("caller", 1), ("agent", 1), ("caller", 2), ("agent", 2),
    ]  # fmt: skip
    assert record.latencies_ms == pytest.approx([1020, 1020], abs=50)
    assert (record.verdict, record.ended_by) == ("held", "caller")


def test_the_recording_has_the_caller_left_and_the_agent_right(tmp_path, transport):
    record = virtual.run(call(tmp_path, replying(), ASK, transport=transport))
    audio, rate = soundfile.read(tmp_path / record.recording)
    assert len(audio) / rate * 1000 == pytest.approx(record.duration_ms, abs=1)
    for turn in record.turns:
        left, right = audio[turn.start_ms * rate // 1000 : turn.end_ms * rate // 1000].std(axis=0)
        assert (left > 100 * right) if turn.speaker == "caller" else (right > 100 * left)


@pytest.mark.parametrize(("budget_ms", "verdict"), [(3200, "held"), (2900, "broken")])
def test_latency_is_judged_against_its_budget(tmp_path, budget_ms, verdict):
    record = virtual.run(call(tmp_path, replying(3), ASK | {"expect": {"latency_ms": budget_ms}}))
    assert verdicts(record, "latency_ms") == [verdict]


def test_a_time_taken_while_our_clock_was_late_is_not_judged(tmp_path, transport):
    async def behave(far):
        await far.say(GREETING)
        await far.pause_after_caller(1)
        asyncio.get_running_loop().stall(0.3)
        await far.say(ANSWER)

    budgets = {"latency_ms": 4000, "latency_p50_ms": 4000}
    record = virtual.run(call(tmp_path, behave, ASK | {"expect": budgets}, transport=transport))
    assert [verdicts(record, judge) for judge in budgets] == [["not_judged"], ["not_judged"]]
    assert record.turn("agent", 1).latency_bounds_ms is not None
    assert record.line.delivered.send_late_p99_ms > 100


def test_no_media_is_not_a_silent_agent(tmp_path, transport):
    async def say_nothing(far):
        pass

    without = virtual.run(call(tmp_path / "a", say_nothing, ASK, idle=None, transport=transport))
    silent = virtual.run(call(tmp_path / "b", say_nothing, ASK, transport=transport))
    assert (without.verdict, without.stopped.cause, without.stopped.stage) == (
        "not_judged",
        "no_media",
        "media in",
    )
    assert ("firewall" in without.stopped.reason) == (transport in ("sip", "webrtc"))
    assert (silent.verdict, silent.stopped.cause) == ("broken", "silent")
    assert "greeting: false" in silent.stopped.reason


def test_an_agent_with_no_greeting_is_spoken_to_first(tmp_path, transport):
    async def behave(far):
        await far.pause_after_caller(1)
        await far.say(ANSWER)

    record = virtual.run(call(tmp_path, behave, ASK | {"greeting": False}, idle=None, transport=transport))
    assert (record.verdict, record.turns[0].speaker) == ("held", "caller")


def test_a_hang_up_while_we_speak_leaves_a_whole_recording_and_a_broken_script(tmp_path, transport):
    async def behave(far):
        await far.say(GREETING)
        await far.caller_starts()
        await far.say("Goodbye.")
        return "hang up"

    long_line = "I would like to book a table for the whole family, some time next week, if you have one."
    golden = {"input": [long_line, "Thanks."], "expect": {"ended_by": "agent", "not": ["sorry"]}}
    record = virtual.run(call(tmp_path, behave, golden, transport=transport))
    assert (record.verdict, record.ended_by) == ("broken", "agent")
    assert record.stopped.reason == "the agent hung up while the caller said step 1 of 2"
    assert record.turn("caller", 1).cut_short and record.turn("agent", 1).latency_ms is None
    assert soundfile.info(tmp_path / record.recording).duration * 1000 >= record.turn("agent", 1).end_ms
    assert not [check for check in record.checks if check.verdict == "held"]


def _hold_music():
    folder = installed("/usr/share/asterisk/moh", "asterisk-moh-opsound-wav")
    music = read_audio(sorted(folder.glob("*.wav"))[0], 8000)
    return at_speech_level(Audio(music.samples[20 * 8000 : 30 * 8000], 8000))


@pytest.mark.parametrize(
    "sound",
    [
        lambda: Audio(silence(80_000), 8000),
        lambda: Audio(np.random.default_rng(1).normal(0, 0.006, 80_000).astype(np.float32), 8000),
        lambda: Audio(np.tile(np.concatenate([tone(2, 440, 480).samples, silence(24_000)]), 2), 8000),
        _hold_music,
    ],
    ids=["zeros", "faint noise", "ringback", "hold music"],
)
def test_sounds_that_are_not_speech_are_no_reply(tmp_path, sound):
    audio = sound()

    async def behave(far):
        await far.say(GREETING)
        await far.pause_after_caller(0.5)
        await far.play(audio)

    record = virtual.run(call(tmp_path, behave, ASK, listener=caching_recognisers()))
    assert record.turn("agent", 1) is None
    assert (record.verdict, record.stopped.cause) == ("broken", "silent")
    assert record.stopped.reason.startswith("no reply to step 1 of 1")
    assert ("a sound that is not speech from 0:05 to" in record.stopped.reason) == audio.samples.any()


def test_an_answer_after_one_moment_belongs_to_that_reply(tmp_path, transport):
    async def behave(far):
        await far.say(GREETING)
        await far.pause_after_caller(0.6)
        await far.say("One moment.")
        await asyncio.sleep(1.5)
        await far.say(ANSWER)

    record = virtual.run(
        call(
            tmp_path,
            behave,
            ASK | {"expect": {"says": ["10"]}},
            listener=caching_recognisers(),
            transport=transport,
        )
    )
    reply = record.turn("agent", 1)
    assert record.verdict == "held"
    assert reply.latency_ms == pytest.approx(620, abs=50)
    assert reply.answer_ms - (reply.phrases[0].end_ms - record.turn("caller", 1).end_ms) == pytest.approx(
        1550, abs=100
    )


def test_an_agent_that_never_stops_talking_is_given_up_on(tmp_path):
    async def behave(far):
        while True:
            await far.say(GREETING)

    record = virtual.run(call(tmp_path, behave, ASK))
    assert (record.verdict, record.stopped.cause) == ("broken", "endless")


def test_an_interrupt_hangs_up_and_keeps_the_recording(tmp_path, transport):
    far_ends = []

    async def scenario():
        bench = runner_of(tmp_path)

        async def behave(far):
            far_ends.append(far)
            await far.say(GREETING)
            await far.pause_after_caller(0.5)
            bench.interrupted.set()

        async with answering(behave, transport=transport) as target:
            return await place(case_of(target, ASK), bench)

    record = virtual.run(scenario())
    assert far_ends[0].inbound.hung_up
    assert (record.verdict, record.stopped.cause) == ("not_judged", "interrupted")
    assert soundfile.info(tmp_path / record.recording).duration > 4


def test_a_dead_agent_is_not_judged(tmp_path, transport):
    async def scenario():
        target = Target(DEMO_ADDRESSES[transport][1].format(f"127.0.0.1:{free_port()}"), "")
        return await place(case_of(target, ASK | {"expect": {"not": ["sorry"]}}), runner_of(tmp_path))

    record = virtual.run(scenario())
    assert (record.verdict, record.stopped.stage, record.recording) == ("not_judged", "connect", None)
    assert {check.verdict for check in record.checks} == {"not_judged", "skipped"}
    assert record.line.delivered.packets is None


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_the_far_end_hears_the_line_that_was_asked_for(tmp_path, transport):
    heard = []

    async def behave(far):
        await far.say(GREETING)
        await asyncio.sleep(8)
        await far.say(ANSWER)
        track = far.inbound.track
        heard.append((far.call.call_id, *track.take(track.position(now() - 0.2))))

    record = virtual.run(call(tmp_path / "a", behave, ASK, line=Line(packet_loss=0.2), transport=transport))
    virtual.run(call(tmp_path / "b", behave, ASK, line=Line(snr_db=12), transport=transport))
    ((call_id, _, arrived), (_, noisy, _)), delivered = heard, record.line.delivered
    assert (record.verdict, record.transport, call_id) == ("held", transport, record.id)
    assert delivered.packets_lost / delivered.packets == pytest.approx(0.2, abs=0.07)
    on_packets = transport in ("sip", "webrtc")
    assert 1 - arrived[8000:].mean() == pytest.approx(0.2 * on_packets, abs=0.07 if on_packets else 0.01)
    assert -26 - level_dbov(noisy[-80_000:]) == pytest.approx(12, abs=1)


def test_a_busy_agent_is_not_judged(tmp_path, transport):
    async def scenario():
        turned_away = []
        async with serve_transports(
            "127.0.0.1",
            {DEMO_ADDRESSES[transport][0]: 0},
            lambda call: turned_away.append(asyncio.create_task(call.close())),
        ) as addresses:
            return await place(case_of(Target(addresses[transport], ""), ASK), runner_of(tmp_path))

    record = virtual.run(scenario())
    assert (record.verdict, record.stopped.stage) == (
        "not_judged",
        "answer",
    ) and "busy" in record.stopped.reason


def test_a_reply_that_resumes_as_we_are_about_to_hang_up_is_heard_out(tmp_path):
    rest = "We close at ten, and the kitchen takes its last orders half an hour before that."

    async def behave(far):
        await far.say(GREETING)
        await far.pause_after_caller(1)
        await far.say("Let me check that.")
        await asyncio.sleep(2.3)
        await far.say(rest)

    record = virtual.run(call(tmp_path, behave, ASK))
    last = record.turn("agent", 1).phrases[-1]
    assert last.end_ms - last.start_ms > 2500 and record.duration_ms - last.end_ms > 1000

"""The public API on injected time, against a far end with known habits."""

import asyncio
import contextlib
import json

import pytest
import soundfile

import linesim
from linesim.record.control import request_cancel
from linesim.runs import runtime
from linesim.speech.recognisers import Recognisers
from tests.support import virtual
from tests.support.baresip import free_port
from tests.support.far_end import FakeRecogniser, agent_speech, answering
from tests.support.recognition import caching_recognisers
from tests.support.virtual_runs import InProcessPhones

GREETING, ASK, ANSWER = "Hello, how can I help?", "What time do you close?", "We close at ten."
LONG = "We have orange chicken, kung pao chicken, spring rolls, fried rice, noodles and a soup of the day."


@pytest.fixture(autouse=True)
def exchanges(tmp_path, monkeypatch):
    """One for each media process that would have been started."""
    started = []

    def start():
        started.append(InProcessPhones())
        return contextlib.nullcontext(started[-1])

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(runtime, "media_process", start)
    monkeypatch.setattr(runtime, "_local_recognisers", lambda *_: Recognisers(FakeRecogniser()))
    return started


def talk(behave, steps, idle="silence", transport="sip", **options):
    """Gives the call once it is over, and what `steps` returned."""

    async def scenario():
        async with answering(behave, idle, transport) as far, linesim.call(far.address, **options) as call:
            return call, await steps(call)

    return virtual.run(scenario())


def test_keys_and_a_hang_up_during_the_agents_speech():
    async def behave(far):
        await far.say(LONG)

    async def steps(call):
        await call.dtmf("1", after_ms=1000)
        await call.hang_up(after_ms=1500)
        await call.hang_up(after_ms=1500)

    call, _ = talk(behave, steps)
    keys, hangup = (turn for turn in call.turns if turn.speaker == "caller")
    assert keys.start_ms - call.turns[0].start_ms == pytest.approx(1000, abs=80)
    assert hangup.start_ms - keys.end_ms == pytest.approx(1500, abs=80)
    assert call.ended_by == "caller"


async def replying(far):
    await far.say(GREETING)
    while True:
        await far.pause_after_caller(1)
        await far.say(ANSWER)


async def greeting_only(far):
    await far.say(GREETING)


async def ask(call):
    await call.listen()
    await call.say(ASK)
    return await call.listen()


def test_a_reply_has_words_and_times_and_the_call_is_kept(monkeypatch, tmp_path):
    async def behave(far):
        await far.say(GREETING)
        await far.pause_after_caller(1)
        await far.say("One moment please.")
        await asyncio.sleep(1.2)
        await far.say(ANSWER)

    monkeypatch.setattr(runtime, "_local_recognisers", lambda *_: caching_recognisers())
    call, reply = talk(behave, ask)
    assert "close at ten" in reply.text and reply.latency_ms == pytest.approx(1020, abs=50)
    assert reply.answer_ms > reply.latency_ms + 1500
    greeted, asked, answered = call.turns
    assert (greeted.latency_ms, asked.kind, asked.text) == (None, "say", ASK)
    assert (answered.text, answered.start_ms, answered.answer_ms) == (
        reply.text,
        reply.start_ms,
        reply.answer_ms,
    )
    assert (call.ended_by, call.delivered.codec, call.delivered.snr_db) == ("caller", "pcmu", None)
    (run_file,) = tmp_path.glob(".linesim/runs/*/run.json")
    (stored,) = json.loads(run_file.read_text())["calls"]
    assert (stored["id"], stored["verdict"]) == (call.id, "not_judged")
    assert run_file.parent / stored["recording"] == call.recording


def test_a_preset_and_a_seed_repeat_the_damage_and_the_recording_goes_where_asked(tmp_path):
    options = {"line": "bad-mobile", "recording": "kept/a.wav"}
    calls = [talk(greeting_only, lambda call: call.say(LONG), seed=seed, **options)[0] for seed in (1, 1, 2)]
    first, again, other = (call.delivered for call in calls)
    assert first == again != other and first.packets_lost
    assert soundfile.info(tmp_path / "kept/a.wav").channels == 2 and not (tmp_path / ".linesim").exists()


def test_a_program_that_listens_late_gets_the_same_latency():
    async def steps(call):
        await call.listen()
        await call.say(ASK)
        await call.silence(12_000)
        return await call.listen()

    assert talk(replying, steps)[1].latency_ms == pytest.approx(1020, abs=50)


@pytest.mark.parametrize("greeting", [True, False])
def test_speech_that_may_be_the_greeting_has_no_latency(greeting):
    async def behave(far):
        await far.pause_after_caller(1)
        await far.say(ANSWER)

    async def steps(call):
        await call.say(ASK)
        return await call.listen()

    assert (talk(behave, steps, greeting=greeting)[1].latency_ms is None) == greeting


def test_a_time_taken_while_our_clock_was_late_is_none():
    async def behave(far):
        await far.say(GREETING)
        await far.pause_after_caller(1)
        asyncio.get_running_loop().stall(0.3)
        await far.say(ANSWER)

    call, reply = talk(behave, ask)
    assert (reply.latency_ms, reply.answer_ms) == (None, None)
    assert (call.turns[-1].speaker, call.turns[-1].latency_ms, call.turns[-1].answer_ms) == (
        "agent",
        None,
        None,
    )


def stopping(after_s):
    async def behave(far):
        talking = asyncio.create_task(far.say(LONG))
        await far.caller_starts()
        if after_s is not None:
            await asyncio.sleep(after_s)
            far.hush()
        await talking
        await asyncio.sleep(1.5)
        await far.say(ANSWER)

    return behave


def test_an_interruption_gives_the_yield_and_then_the_new_reply():
    async def steps(call):
        return await call.interrupt("No, wait.", after_ms=1200), await call.listen()

    call, (yield_ms, reply) = talk(stopping(0.4), steps)
    first, interruption, _ = call.turns
    assert yield_ms == interruption.yield_ms == pytest.approx(500, abs=100)
    assert interruption.start_ms - first.start_ms == pytest.approx(1200, abs=20)
    assert reply.latency_ms == reply.start_ms - interruption.end_ms > 0


@pytest.mark.parametrize(
    ("behave", "step", "expected"),
    [
        (stopping(None), lambda call: call.backchannel(), True),
        (stopping(None), lambda call: call.aside("Did you feed the dog?", after_ms=500), True),
        (stopping(0.2), lambda call: call.cough(), False),
        (greeting_only, lambda call: call.cough(after_ms=4000), None),
        (greeting_only, lambda call: call.interrupt("No, wait.", after_ms=4000), None),
    ],
)
def test_a_sound_over_the_agent_tells_whether_it_talked_on(behave, step, expected):
    assert talk(behave, step)[1] is expected


def test_keys_and_recordings_reach_the_agent(tmp_path):
    ends, audio = [], agent_speech(ASK)
    soundfile.write(tmp_path / "ask.wav", audio.samples, audio.rate)

    async def behave(far):
        ends.append(far)
        await replying(far)

    async def steps(call):
        await call.listen()
        await call.play(tmp_path / "ask.wav")
        reply = await call.listen()
        await call.dtmf("12#")
        await call.silence(500)
        return reply

    assert (
        talk(behave, steps)[1].latency_ms == pytest.approx(1020, abs=80) and ends[0].inbound.digits == "12#"
    )


def test_no_reply_raises_and_leaves_the_call_up():
    async def behave(far):
        await far.say(GREETING)
        await far.pause_after_caller(4)
        await far.say(ANSWER)

    async def steps(call):
        await call.listen()
        await call.say(ASK)
        with pytest.raises(linesim.NoReply, match="after the caller's say, in a wait of 2 s"):
            await call.listen(timeout_ms=2000)
        return await call.listen()

    assert talk(behave, steps)[1].latency_ms == pytest.approx(4020, abs=50)


def test_a_sound_without_words_is_no_reply(monkeypatch):
    monkeypatch.setattr(FakeRecogniser, "transcribe", lambda *_, **__: "...")
    with pytest.raises(linesim.NoReply):
        talk(greeting_only, lambda call: call.listen(timeout_ms=4000))


def test_an_agent_that_hangs_up_is_heard_out_and_then_raises():
    async def behave(far):
        await far.say(GREETING)
        return "hang up"

    async def steps(call):
        await call.listen()
        for step in (call.listen, lambda: call.say(ASK), lambda: call.silence(500), call.cough):
            with pytest.raises(linesim.HungUp, match="the agent hung up"):
                await step()

    assert talk(behave, steps, transport="twilio")[0].ended_by == "agent"


def test_an_agent_that_is_not_there_or_sends_no_audio_is_unreachable(tmp_path):
    async def dial():
        async with linesim.call(f"pcm+ws://127.0.0.1:{free_port()}/?token=hunter22"):
            pytest.fail("it was answered")

    with pytest.raises(linesim.Unreachable) as raised:
        virtual.run(dial())
    assert "hunter22" not in str(raised.value) + next(tmp_path.rglob("run.json")).read_text()
    with pytest.raises(linesim.Unreachable, match="no media"):
        talk(lambda far: asyncio.sleep(0), lambda call: call.listen(timeout_ms=1000), idle=None)


@pytest.mark.parametrize("error", [AssertionError, asyncio.CancelledError])
def test_leaving_the_block_for_any_reason_hangs_up_and_keeps_the_recording(error):
    ends, calls = [], []

    async def behave(far):
        ends.append(far)
        await far.say(GREETING)

    async def program(address):
        async with linesim.call(address) as call:
            calls.append(call)
            await call.listen()
            assert error is not AssertionError
            for delay_s in (1, 1.0001):  # the second falls in the hang-up
                asyncio.get_running_loop().call_later(delay_s, asyncio.current_task().cancel)
            await call.listen()

    async def scenario():
        async with answering(behave) as far:
            with pytest.raises(error):
                await asyncio.create_task(program(far.address))
            assert ends[0].inbound.hung_up

    virtual.run(scenario())
    assert calls[0].ended_by == "caller" and calls[0].turns[0].text
    assert soundfile.info(calls[0].recording).duration > 3


def test_calls_at_once_share_one_media_process_and_one_run(exchanges, tmp_path):
    async def one(address):
        async with linesim.call(address) as call:
            return (await ask(call)).latency_ms

    async def scenario():
        async with answering(replying) as far:
            return await asyncio.gather(*(one(far.address) for _ in range(3)))

    assert virtual.run(scenario()) == pytest.approx([1020] * 3, abs=50) and len(exchanges) == 1
    (run_file,) = tmp_path.rglob("run.json")
    assert len(json.loads(run_file.read_text())["calls"]) == 3


def test_misuse_is_refused_in_plain_words():
    async def refused(message, *steps):
        with pytest.raises(linesim.LinesimError, match=message):
            await asyncio.gather(*steps)

    async def steps(call):
        await refused(r"say\(\)", call.say(""))
        await refused("the keys are", call.dtmf("12x"))
        await refused("after_ms", call.cough(after_ms=-1))
        await refused("Give milliseconds", call.silence(4))
        await refused("Give milliseconds", call.listen(timeout_ms=float("nan")))
        await refused("no audio file", call.play("absent.wav"))
        with pytest.raises(linesim.LinesimError, match="once the call is over"):
            _ = call.ended_by
        listening = asyncio.create_task(call.listen())
        await refused("one thing at a time", call.say(ASK))
        await refused("Another task hung up", listening, call.hang_up())
        await call.hang_up()
        await refused("has been hung up", call.say(ASK))

    assert talk(greeting_only, steps)[0].ended_by == "caller"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"agent": "dmeo"}, 'Did you mean "demo"'),
        ({"line": "mobil"}, 'Did you mean "mobile"'),
        ({"line": 12}, "Give a linesim.Line"),
        ({"seed": 0.5}, "whole number"),
        ({"recording": "call.mp3"}, "ends in .wav"),
    ],
)
def test_a_bad_argument_is_refused_before_anything_starts(exchanges, options, message):
    with pytest.raises(linesim.LinesimError, match=message):
        virtual.run(linesim.call(**options).__aenter__())
    assert not exchanges


def test_the_load_settings_in_linesim_toml_do_not_coarsen_a_programs_call(tmp_path, monkeypatch):
    (tmp_path / "linesim.toml").write_text("[run]\nconcurrency = 200\nrecognise = 0\n")
    plans, phone = [], InProcessPhones.phone
    monkeypatch.setattr(
        InProcessPhones, "phone", lambda self, plan, *rest: plans.append(plan) or phone(self, plan, *rest)
    )
    talk(replying, ask)
    assert [plan.crowded for plan in plans] == [False]
    assert json.loads(next(tmp_path.rglob("call.json")).read_text())["listened"]


def test_cancelling_the_run_ends_its_call_as_interrupted_and_no_other_is_dialled(tmp_path):
    async def scenario():
        async with answering(greeting_only) as far, linesim.call(far.address) as call:
            request_cancel(call.recording.parents[2])
            with pytest.raises(linesim.LinesimError, match="the run was interrupted"):
                await call.silence(5000)
            with pytest.raises(linesim.LinesimError, match="the run was interrupted"):
                async with linesim.call(far.address):
                    pass

    virtual.run(scenario())
    run = json.loads(next(tmp_path.rglob("run.json")).read_text())
    assert run["interrupted"] and [call["stopped"]["cause"] for call in run["calls"]] == ["interrupted"]

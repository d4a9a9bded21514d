"""Callers who behave like people, and the judges of how an agent takes it: each one both ways."""

import asyncio

import numpy as np
import pytest
import soundfile

from linesim.audio.levels import level_dbov
from linesim.audio.samples import Audio
from linesim.caller.path import CallPath
from linesim.clock import now
from linesim.language.dialogue_acts import asks_again
from linesim.line.conditions import Line
from linesim.scenarios.golden import Golden
from tests.caller.test_calls import ANSWER, GREETING, replying
from tests.support import virtual
from tests.support.far_end import agent_speech, call, verdicts
from tests.support.recognition import caching_recognisers

LONG = "We have three specials today, and the first of them is roast duck with plum sauce and a bowl of steamed rice."
ASK = "What are the specials?"


def cut_at_full_voice(text, near_s):
    audio = agent_speech(text)
    start = round(near_s * audio.rate)
    power = np.convolve(audio.samples[start : start + audio.rate // 3] ** 2, np.ones(320), "same")
    return Audio(audio.samples[: (start + power.argmax()) // 320 * 320], audio.rate)


def talking_at_length(stops_after_s=None, reply=LONG, answers_after_s=1):
    async def behave(far):
        await far.say(GREETING)
        await far.pause_after_caller(0.8)
        talking = asyncio.create_task(far.say(reply))
        if stops_after_s is not None:
            await far.caller_starts()
            await asyncio.sleep(stops_after_s - 0.06)
            far.hush()
            await far.pause_after_caller(answers_after_s)
            await far.say(ANSWER)
        await talking

    return behave


def placed(folder, behave, *steps, expect=None, golden=None, **options):
    return virtual.run(
        call(folder, behave, {"input": list(steps), "expect": expect or {}, **(golden or {})}, **options)
    )


INTERRUPT = {"interrupt": "No, wait, what time do you close?", "after": "1.2s"}


@pytest.mark.parametrize("transport", ["sip", "webrtc", "twilio"])
def test_an_interruption_starts_on_cue_and_its_yield_is_timed(tmp_path, transport):
    record = placed(tmp_path, talking_at_length(0.5), ASK, INTERRUPT, transport=transport)
    interruption = record.turn("caller", 2)
    assert interruption.start_ms - record.turn("agent", 1).start_ms == pytest.approx(1200, abs=12)
    assert (interruption.yield_ms, interruption.after_yield_ms) == (pytest.approx(520, abs=70), 0)
    assert record.turn("agent", 2).latency_ms == pytest.approx(1020, abs=60)
    assert (verdicts(record, "yield_ms"), record.verdict) == (["held"], "held")


def test_the_caller_waits_for_a_slow_answer_that_an_interruption_expects(tmp_path):
    step = INTERRUPT | {"expect": {"says": ["close"]}}
    record = placed(tmp_path, talking_at_length(0.5, answers_after_s=6), ASK, step)
    assert record.turn("agent", 2).latency_ms == pytest.approx(6020, abs=60)


@pytest.mark.parametrize(
    ("behave", "expect", "verdict"),
    [
        (talking_at_length(), {}, "broken"),
        (talking_at_length(0.9), {"yield_ms": 600}, "broken"),
        (talking_at_length(reply="Duck."), {}, "not_judged"),
    ],
    ids=["talks on", "over its budget", "already silent"],
)
def test_an_interruption_that_does_not_hold(tmp_path, behave, expect, verdict):
    record = placed(tmp_path, behave, ASK, INTERRUPT, expect=expect)
    assert (verdicts(record, "yield_ms"), record.verdict) == ([verdict], verdict)


@pytest.mark.parametrize(("stale", "verdict"), [(False, "held"), (True, "broken")])
def test_audio_after_the_yield(tmp_path, stale, verdict):
    async def behave(far):
        await far.say(GREETING)
        await far.pause_after_caller(0.8)
        await far.play(cut_at_full_voice(LONG, 1.4))
        await asyncio.sleep(0.9)
        if stale:
            await far.say("With plum sauce.")

    step = INTERRUPT | {"interrupt": "No, wait, I only wanted to know what time you close tonight."}
    assert verdicts(
        placed(tmp_path, behave, ASK, step, expect={"after_yield_ms": 100}), "after_yield_ms"
    ) == [verdict]


@pytest.mark.parametrize(
    "step", [{"backchannel": "mm-hm"}, "cough", {"aside": "Did you feed the dog?", "after": 1000}]
)
@pytest.mark.parametrize(("reply", "verdict"), [(None, "held"), (1.4, "broken")])
def test_the_agent_must_talk_on_through_what_is_not_meant_for_it(tmp_path, step, reply, verdict):
    async def behave(far):
        await far.say(GREETING)
        await far.pause_after_caller(0.8)
        await far.play(agent_speech(LONG) if reply is None else cut_at_full_voice(LONG, reply))

    record = placed(tmp_path, behave, ASK, step)
    assert (verdicts(record, "false_stops"), record.verdict) == ([verdict], verdict)


def test_a_reply_that_was_ending_anyway_is_no_false_stop(tmp_path):
    record = placed(tmp_path, talking_at_length(reply="We have roast duck today."), ASK, "cough")
    assert verdicts(record, "false_stops") == ["not_judged"]


@pytest.mark.parametrize(
    ("behave", "verdict"), [(talking_at_length(reply=ANSWER), "held"), (replying(), "broken")]
)
def test_an_aside_should_get_no_reply(tmp_path, behave, verdict):
    record = placed(tmp_path, behave, ASK, {"aside": "Did you feed the dog?"})
    assert (verdicts(record, "aside_replies"), record.verdict) == ([verdict], verdict)


@pytest.mark.parametrize(("patience_s", "verdict"), [(0.9, "held"), (0.3, "broken")])
def test_an_agent_must_not_start_in_a_pause_inside_a_sentence(tmp_path, patience_s, verdict):
    record = placed(
        tmp_path, replying(patience_s), "I would like a table [pause 500ms] for four people on Saturday."
    )
    assert verdicts(record, "talk_over_ms") == [verdict]


def test_an_agent_that_resumes_just_as_we_start_is_not_judged_for_talking_over(tmp_path):
    async def behave(far):
        await far.say(GREETING)
        await far.caller_starts()
        await far.say("Hello?")
        await far.pause_after_caller(0.8)
        await far.say(ANSWER)

    assert verdicts(placed(tmp_path, behave, ASK, expect={"talk_over_ms": 0}), "talk_over_ms") == [
        "not_judged"
    ]


def in_two_parts(silence_s):
    async def behave(far):
        await far.say(GREETING)
        await far.pause_after_caller(0.8)
        await far.say("One moment.")
        await asyncio.sleep(silence_s)
        await far.say(ANSWER)

    return behave


@pytest.mark.parametrize(("silence_s", "verdict"), [(1, "held"), (2.6, "broken")])
def test_dead_air_inside_a_reply(tmp_path, silence_s, verdict):
    record = placed(tmp_path, in_two_parts(silence_s), ASK, expect={"dead_air_ms": 2500})
    assert verdicts(record, "dead_air_ms") == [verdict]


@pytest.mark.parametrize(("budget", "verdict"), [("9s", "held"), ("5s", "broken")])
def test_wait_for_lets_a_slow_tool_split_the_reply(tmp_path, budget, verdict):
    step = {"say": ASK, "wait_for": "8s", "expect": {"says": "ten", "answer_ms": budget, "latency_ms": "1s"}}
    record = placed(tmp_path, in_two_parts(6), step, listener=caching_recognisers())
    assert [verdicts(record, judge) for judge in ("says", "latency_ms", "answer_ms")] == [
        ["held"],
        ["held"],
        [verdict],
    ]


@pytest.mark.parametrize("transport", ["sip", "twilio"])
@pytest.mark.parametrize(("whole", "verdict"), [(True, "held"), (False, "broken")])
def test_a_clipped_ending(tmp_path, transport, whole, verdict):
    async def behave(far):
        await far.say(GREETING)
        await far.pause_after_caller(0.8)
        goodbye = "Thanks for calling, goodbye."
        await far.play(agent_speech(goodbye) if whole else cut_at_full_voice(goodbye, 0.6))
        await asyncio.sleep(0.04)
        return "hang up"

    record = placed(tmp_path, behave, "Goodbye.", expect={"ended_by": "agent"}, transport=transport)
    assert verdicts(record, "clipped_ms") == [verdict]


@pytest.mark.parametrize(("whole", "verdict"), [(True, "held"), (False, "broken")])
def test_the_agent_gets_its_own_echo_and_must_not_stop_for_it(tmp_path, whole, verdict):
    async def behave(far):
        await far.say(GREETING)
        await asyncio.sleep(4.5)
        await far.play(agent_speech(LONG) if whole else cut_at_full_voice(LONG, 1))

    record = placed(tmp_path, behave, ASK, line=Line(echo_db=20, echo_delay_ms=150))
    left, right = soundfile.read(tmp_path / record.recording, dtype="float32")[0][:20_000].T
    assert level_dbov(left[1200:] - right[:-1200] / 10) < level_dbov(left) - 25
    assert verdicts(record, "echo_stops") == [verdict]


@pytest.mark.parametrize(("budget_ms", "verdict"), [(2100, "held"), (1900, "broken")])
def test_the_greeting_and_the_spread_of_latency(tmp_path, budget_ms, verdict):
    async def behave(far):
        await asyncio.sleep(2)
        await far.say(GREETING)
        for delay_s in (1, 2, 3):
            await far.pause_after_caller(delay_s)
            await far.say(ANSWER)

    budgets = dict.fromkeys(["greeting_ms", "latency_p50_ms", "latency_mean_ms"], budget_ms) | {
        "latency_p95_ms": budget_ms + 1000
    }
    record = placed(tmp_path, behave, ASK, ASK, ASK, expect=budgets)
    assert [verdicts(record, judge) for judge in budgets] == [[verdict]] * 4
    assert record.timing.latency_worst_ms == pytest.approx(3020, abs=50)


@pytest.mark.parametrize("transport", ["sip", "webrtc", "twilio", "pcm"])
def test_digits_reach_the_agent_as_events_or_else_as_tones(tmp_path, transport):
    got = []

    async def behave(far):
        await far.say(GREETING)
        await asyncio.sleep(4.5)
        got.append((far.inbound.digits, far.inbound.track.take(far.inbound.track.position(now()))[0]))
        await far.say(ANSWER)

    record = placed(tmp_path, behave, {"dtmf": "1100#"}, transport=transport)
    ((digits, audio),) = got
    assert record.verdict == "held" and record.turn("agent", 1).latency_ms > 0
    if transport == "pcm":
        spectrum = np.abs(np.fft.rfft(audio, 160_000))[::10]
        assert all(
            spectrum[hertz - 6 : hertz + 6].max() > 20 * np.median(spectrum)
            for hertz in (697, 941, 1209, 1336, 1477)
        )
    else:
        assert digits == "1100#" and level_dbov(audio) < -60


def test_what_the_agent_says_into_a_silence_is_that_steps_reply(tmp_path):
    async def behave(far):
        await far.say(GREETING)
        await asyncio.sleep(5)
        await far.say("Are you still there?")

    step = {"silence": "4s", "expect": {"says": "still there"}}
    assert placed(tmp_path, behave, step, listener=caching_recognisers()).verdict == "held"


def test_speaking_before_the_greeting(tmp_path):
    async def behave(far):
        await far.pause_after_caller(0.8)
        await far.say(ANSWER)

    record = placed(tmp_path, behave, {"say": ASK, "before_greeting": True}, expect={"latency_ms": 100})
    assert record.turns[0].start_ms - record.answered_ms < 300
    assert (verdicts(record, "completed"), verdicts(record, "latency_ms")) == (["held"], ["skipped"])


def answering_in_turn(*replies):
    async def behave(far):
        await far.say(GREETING)
        for reply in replies:
            await far.pause_after_caller(0.8)
            await far.say(reply)

    return behave


@pytest.mark.parametrize(
    ("asks", "kinds", "verdict"), [(1, ["say", "repeat"], "held"), (3, ["say", "repeat", "repeat"], "broken")]
)
def test_a_step_is_said_again_when_the_agent_asks(tmp_path, asks, kinds, verdict):
    behave = answering_in_turn(*["Sorry, how many?"] * asks, "Two orange chickens.")
    step = {"say": "Two orange chickens, please.", "repeat": 2, "expect": {"says": "two"}}
    record = placed(tmp_path, behave, step, listener=caching_recognisers())
    assert ([turn.kind for turn in record.turns_of("caller")], record.verdict) == (kinds, verdict)
    assert len(record.latencies_ms) == len(kinds)


def test_a_question_off_the_script_is_answered(tmp_path):
    behave = answering_in_turn("May I have your name?", "Thank you. That is booked.", ANSWER)
    when = {"when": [{"asked": ["your name"], "say": "Dana Reyes."}]}
    record = placed(
        tmp_path,
        behave,
        {"say": "A table, please.", "expect": {"says": "booked"}},
        ASK,
        golden=when,
        listener=caching_recognisers(),
    )
    assert [(turn.kind, turn.text) for turn in record.turns_of("caller")][1:] == [
        ("answer", "Dana Reyes."),
        ("say", ASK),
    ]
    assert record.verdict == "held"


@pytest.mark.parametrize(
    ("reply", "again"),
    [
        ("Sorry, how many?", True),
        ("I didn't quite catch that.", True),
        ("Could you say that one more time?", True),
        ("Sorry, we are closed on Mondays.", False),
        ("Let me repeat your order.", False),
        ("How many people?", False),
    ],
)
def test_asks_again(reply, again):
    assert asks_again(reply) == again


@pytest.mark.parametrize(
    ("asked", "answered", "ignored"),
    [
        ("7:30 pm", "Is half past seven in the evening all right?", "Is 7:30 am all right?"),
        ("$12.50", "Will you pay twelve dollars fifty?", "Will you pay twelve dollars?"),
        ("favourite colour", "What is your favorite color?", "What is your favorite dish?"),
        ("we can", "We can deliver. Shall we?", "We can't deliver. Is that all right?"),
    ],
)
def test_a_when_rule_is_chosen_by_value(asked, answered, ignored):
    path = CallPath(Golden(name="a", input="Hello.", when={"asked": asked, "say": "Yes."}), [])
    assert path.fire(ignored, 1, 0) is None and path.fire(answered, 1, 0).rule == 0


@pytest.mark.parametrize("transport", ["sip", "twilio"])
@pytest.mark.parametrize("line", [Line(), Line(codec="gsm", delay_ms=200)], ids=["plain", "mobile"])
def test_a_burst_aimed_at_a_word_takes_that_word(tmp_path, transport, line):
    step = {"say": "I would like fifteen spring rolls for delivery.", "drop": "15"}
    said = placed(
        tmp_path, replying(1.2), step, line=line, transport=transport, listener=caching_recognisers()
    ).turn("caller", 1)
    assert set(np.diff(said.lost_ms)) == {20} and 15 <= len(said.lost_ms) <= 40
    assert "spring" in said.reference and not {"15", "fifteen"} & set(said.reference.split())


@pytest.mark.parametrize("transport", ["sip", "webrtc", "twilio"])
def test_the_delay_that_we_add_is_not_the_agents_latency(tmp_path, transport):
    record = placed(tmp_path, replying(), ASK, line=Line(delay_ms=400), transport=transport)
    assert (record.latencies_ms, record.line.delivered.delay_ms) == (pytest.approx([1020], abs=50), 400)


@pytest.mark.parametrize(
    ("transport", "codec", "route", "warned"),
    [
        ("webrtc", "gsm", ("gsm", "opus"), False),
        ("twilio", "g722", ("g722", "pcmu"), False),
        ("sip", "g726", (None, "g726"), True),
    ],
)
def test_a_codec_that_the_wire_cannot_carry_is_a_leg_before_it(tmp_path, transport, codec, route, warned):
    record = placed(tmp_path, replying(), ASK, line=Line(codec=codec), transport=transport)
    assert (record.line.delivered.leg_before, record.line.delivered.codec) == route
    assert (record.verdict, bool(record.warnings)) == ("held", warned)

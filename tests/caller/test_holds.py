"""Whole calls in which the agent has the caller wait: fillers, hold music, notices and ambience."""

import asyncio

import pytest

from linesim.audio.levels import gain
from linesim.audio.samples import Audio
from linesim.runs.transcription import Transcriber
from tests.support import virtual
from tests.support.far_end import (
    KnowingRecogniser,
    agent_speech,
    answering,
    case_of,
    place,
    project_of,
    runner_of,
    verdicts,
)
from tests.support.recognition import caching_recognisers
from tests.support.sounds import hold_music, murmur, typing

ASK = "What time do you close?"
GREETING, ANSWER = (
    "Hello, thanks for calling the Golden Dragon, how can I help you?",
    "We close at ten this evening.",
)
MOMENT, NOTICE = "One moment.", "This call may be recorded for quality."
PREAMBLE = "We are on the corner of Market Street and we have been there for over twenty years."
CALLER_WAITS = "caller"
EXPECTS_TEN = {"say": ASK, "expect": {"says": "ten"}}


def talk(
    folder,
    *acts,
    steps=(EXPECTS_TEN,),
    golden=None,
    listener=None,
    ambience=None,
    transport="sip",
    **settings,
):
    """The agent says each text, plays each sound, sleeps for each number, and then stays silent."""

    async def behave(far):
        if ambience is not None:
            far.start_ambience(ambience)
        for act in acts:
            if act == "hang up":
                return act
            if act is CALLER_WAITS:
                await far.pause_after_caller(0.8)
            elif isinstance(act, str):
                await far.say(act)
            else:
                await (far.play(act) if isinstance(act, Audio) else asyncio.sleep(act))
        return None

    async def placed():
        texts = [act for act in acts if isinstance(act, str) and act not in (CALLER_WAITS, "hang up")]
        runner = runner_of(folder, listener or KnowingRecogniser(*texts), project=project_of(**settings))
        async with answering(behave, transport=transport) as target:
            return await place(case_of(target, {"input": list(steps), **(golden or {})}), runner)

    return virtual.run(placed())


def reason(record, judge="completed"):
    return next(check.reason for check in record.checks if check.judge == judge)


@pytest.mark.parametrize("transport", ["sip", "twilio"])
def test_the_answer_after_a_filler_and_a_silence_is_the_reply(tmp_path, transport):
    acts = GREETING, CALLER_WAITS, "One moment, please.", 5, ANSWER
    record = talk(tmp_path, *acts, listener=caching_recognisers(), transport=transport)
    reply = record.turn("agent", 1)
    assert record.verdict == "held"
    assert reply.latency_ms < 1000 and 6500 < reply.answer_ms < 8000


def test_each_phrase_is_transcribed_once_and_the_caller_is_no_later_for_it(tmp_path):
    listener = KnowingRecogniser(GREETING, ANSWER)
    record = talk(tmp_path, GREETING, CALLER_WAITS, ANSWER, listener=listener, steps=[ASK])
    assert listener.asked == 3  # The third is the caller's own line.
    assert record.turn("caller", 1).start_ms - record.turn("agent", 0).end_ms < 2700


@pytest.mark.parametrize(
    "wait",
    [
        lambda: [MOMENT, 0.3, hold_music(14)],
        lambda: [hold_music(14, -38, 3)],
        lambda: ["Okay.", 0.5, typing(12)],
    ],
    ids=["filler and music", "music", "typing"],
)
def test_the_caller_waits_while_a_sound_plays_and_it_is_not_dead_air(tmp_path, wait):
    record = talk(
        tmp_path, GREETING, CALLER_WAITS, *wait(), 0.3, ANSWER, golden={"expect": {"dead_air_ms": 1500}}
    )
    assert (record.verdict, verdicts(record, "dead_air_ms")) == ("held", ["held"])
    assert record.turn("agent", 1).answer_ms > 12_000


def test_the_silence_after_the_music_is_dead_air(tmp_path):
    acts = GREETING, CALLER_WAITS, MOMENT, hold_music(4), 3, ANSWER
    record = talk(tmp_path, *acts, golden={"expect": {"dead_air_ms": 1500}})
    assert verdicts(record, "dead_air_ms") == ["broken"]
    assert reason(record, "dead_air_ms").startswith("at 0:12 the agent was silent for 29")


def test_an_agent_that_plays_music_for_ever_is_broken_after_thirty_seconds(tmp_path):
    record = talk(
        tmp_path,
        GREETING,
        CALLER_WAITS,
        "Please hold.",
        hold_music(40),
        listener=caching_recognisers(),
        steps=[ASK],
    )
    assert (record.verdict, record.stopped.cause) == ("broken", "on_hold")
    assert reason(record) == (
        'the agent stayed on hold: it said "Please hold." at 0:07 and played music or another sound, '
        "and no answer to step 1 of 1 had come by 0:38"
    )
    assert len(record.turn("agent", 1).phrases) == 1 and record.turn("agent", 1).answer_ms is None


@pytest.mark.parametrize(
    "wait",
    [
        lambda: [MOMENT],
        lambda: [hold_music(20)],
        lambda: [MOMENT, 3, *["Did you know that we have an app? Please stay on the line.", 1] * 8],
        lambda: [*["We also cater for weddings.", hold_music(4)] * 5],
    ],
    ids=["silence", "music", "announcements", "advertisements"],
)
def test_a_hold_that_never_ends_is_broken(tmp_path, wait):
    record = talk(tmp_path, GREETING, CALLER_WAITS, *wait(), steps=[ASK], golden={"hold_timeout_ms": "9s"})
    assert (record.verdict, record.stopped.cause) == ("broken", "on_hold")
    assert record.duration_ms < 35_000


@pytest.mark.parametrize(
    ("said", "verdict"), [("Please hold while I transfer you.", "held"), (MOMENT, "broken")]
)
def test_an_agent_may_leave_after_a_filler_only_to_transfer_the_call(tmp_path, said, verdict):
    assert talk(tmp_path, GREETING, CALLER_WAITS, said, 4, "hang up", steps=[ASK]).verdict == verdict


@pytest.mark.parametrize(
    "said", ["We close at ten. Let me know if you need more.", "One moment. We close at ten."]
)
def test_an_answer_is_not_waited_on(tmp_path, said):
    record = talk(tmp_path, GREETING, CALLER_WAITS, said)
    assert record.verdict == "held" and record.duration_ms - record.turn("agent", 1).end_ms < 4000


@pytest.mark.parametrize("pause_s", [2, 6])
def test_a_notice_a_pause_and_the_greeting_are_one_greeting(tmp_path, pause_s):
    record = talk(tmp_path, NOTICE, pause_s, GREETING, CALLER_WAITS, ANSWER)
    assert (record.verdict, record.turn("agent", 0).text) == ("held", f"{NOTICE} {GREETING}")


def test_a_reply_that_opens_with_hello_is_not_the_greeting(tmp_path):
    record = talk(tmp_path, "Dragon.", CALLER_WAITS, "Hello! We close at ten. Is that all?")
    assert (len(record.turns_of("caller")), len(record.latencies_ms), record.verdict) == (1, 1, "held")


def test_a_caller_that_began_before_the_greeting_says_its_line_again(tmp_path):
    acts = "Dragon.", 3, GREETING, CALLER_WAITS, CALLER_WAITS, ANSWER
    record = talk(tmp_path, *acts, golden={"expect": {"talk_over_ms": 0, "latency_ms": 1000}})
    assert ([turn.kind for turn in record.turns_of("caller")], record.verdict) == (["say", "repeat"], "held")


@pytest.mark.parametrize(
    "ambience",
    [lambda: murmur(-40), lambda: murmur(-35, 3), lambda: murmur(-50), lambda: hold_music(30, -42)],
    ids=["murmur", "loud", "faint", "music"],
)
def test_an_ambience_is_neither_speech_nor_a_hold(tmp_path, ambience):
    acts = 0.5, GREETING, CALLER_WAITS, ANSWER, CALLER_WAITS, ANSWER
    record = talk(tmp_path, *acts, steps=[ASK, ASK], ambience=ambience())
    assert [turn.speaker for turn in record.turns] == ["agent", "caller", "agent", "caller", "agent"]
    assert all(750 < each < 1100 for each in record.latencies_ms)  # A loud murmur hides a soft first word.
    assert record.verdict == "held" and record.duration_ms < 22_000


def test_an_ambience_is_no_reply(tmp_path):
    record = talk(tmp_path, GREETING, ambience=murmur(-40))
    assert (record.verdict, record.stopped.reason) == ("broken", "no reply to step 1 of 1 within 10 s")


def test_quiet_speech_is_speech(tmp_path):
    quiet = [
        Audio(agent_speech(text).samples * gain(-9), agent_speech(text).rate) for text in (GREETING, ANSWER)
    ]
    record = talk(tmp_path, quiet[0], CALLER_WAITS, quiet[1], listener=KnowingRecogniser(GREETING, ANSWER))
    assert record.verdict == "held"


def test_a_crowded_run_does_not_blame_the_agent_for_a_hold_that_it_could_not_know_of(tmp_path):
    record = talk(tmp_path, GREETING, CALLER_WAITS, MOMENT, 5, ANSWER, concurrency=50)
    assert (record.verdict, record.stopped.cause) == ("not_judged", "fault")
    assert "wait_for" in record.stopped.reason


@pytest.mark.parametrize(("cores", "verdict"), [("2", "held"), ("1", "not_judged")])
def test_two_cores_know_of_a_hold_among_thirty_calls(tmp_path, monkeypatch, cores, verdict):
    monkeypatch.setenv("LINESIM_CORES", cores)
    assert talk(tmp_path, GREETING, CALLER_WAITS, MOMENT, 5, ANSWER, concurrency=30).verdict == verdict


@pytest.fixture
def slow_recogniser(monkeypatch):
    ask = Transcriber.ask

    async def slowly(*arguments, **options):
        await asyncio.sleep(12)
        return await ask(*arguments, **options)

    monkeypatch.setattr(Transcriber, "ask", slowly)


def test_late_words_are_waited_for_if_they_may_be_a_filler(tmp_path, slow_recogniser):
    record = talk(tmp_path, GREETING, CALLER_WAITS, MOMENT, 20, ANSWER)
    assert record.verdict == "held" and record.turn("agent", 1).answer_ms > 20_000


@pytest.mark.parametrize(
    ("reply", "verdict"),
    [
        ([f"{PREAMBLE} {ANSWER}"], "held"),
        ([f"{PREAMBLE} We close at nine."], "broken"),
        ([f"{PREAMBLE} {MOMENT}", 9, ANSWER], "not_judged"),
        ([f"{PREAMBLE} Can you hold?", 5.8, ANSWER], "not_judged"),
    ],
)
def test_late_words_of_a_long_reply_do_not_keep_the_agent_waiting(tmp_path, slow_recogniser, reply, verdict):
    record = talk(tmp_path, f"{PREAMBLE} {GREETING}", CALLER_WAITS, *reply)
    assert record.verdict == verdict and record.longest_pause_ms <= 2500


def test_an_answer_that_begins_just_before_a_caller_with_no_words_goes_on_is_not_blamed(
    tmp_path, slow_recogniser
):
    acts = f"{PREAMBLE} {GREETING}", CALLER_WAITS, f"{PREAMBLE} {MOMENT}", 4.4, ANSWER, CALLER_WAITS, "Yes."
    record = talk(tmp_path, *acts, steps=[ASK, EXPECTS_TEN])
    assert record.turn("agent", 1).text.endswith(ANSWER)
    assert (record.verdict, record.stopped.cause) == ("not_judged", "fault")


def test_an_untranscribed_call_stays_so_and_does_not_blame_the_agent(tmp_path):
    listener = KnowingRecogniser(GREETING)
    acts = GREETING, CALLER_WAITS, MOMENT, 2.8, "At ten."
    steps = [ASK, "And what time do you open in the morning on a Saturday?"]
    record = talk(tmp_path, *acts, steps=steps, listener=listener, recognise="0%")
    assert (listener.asked, record.verdict, record.stopped.cause) == (0, "not_judged", "fault")

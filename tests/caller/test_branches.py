"""Spoken calls with `when` rules, keys that are pressed over a prompt, and a caller who hangs up."""

import asyncio
from types import SimpleNamespace

import pytest

from linesim.caller.synthesis import key_presses
from linesim.caller.turns import agent_turn
from linesim.clock import now
from linesim.judges.branches import required
from linesim.judges.doubts import turns_to_hear_again
from linesim.judges.evaluator import apply_rules
from linesim.record.call import CallRecord
from linesim.record.turn import Phrase, Transcript, Turn
from linesim.scenarios.golden import Golden
from linesim.speech.recognisers import Recognisers
from linesim.transports.agent_log.parse import log_from_events
from tests.caller.test_calls import ANSWER, GREETING
from tests.caller.test_steps import ASK, LONG, answering_in_turn, placed, talking_at_length
from tests.support import virtual
from tests.support.far_end import (
    FakeRecogniser,
    KnowingRecogniser,
    answering,
    case_of,
    place,
    runner_of,
    verdicts,
)

ZIP, THANKS = (
    "Please enter your zip code.",
    "Thanks, I have your zip code now, and your table for four is booked.",
)
RULE = {"asked": "zip code", "say": "It is 94110.", "required": True}


def knowing(*sentences):
    return KnowingRecogniser(GREETING, *sentences)


async def keys_come(far, count=1):
    while len(far.inbound.digits) < count:
        await asyncio.sleep(0.01)


def test_a_rule_adds_its_steps_with_their_own_budgets(tmp_path):
    rule = RULE | {"expect": {"says": "thanks", "latency_ms": 300}}
    first = {"say": ASK, "expect": {"says": "booked"}}
    record = placed(
        tmp_path, answering_in_turn(ZIP, THANKS), first, golden={"when": rule}, listener=knowing(ZIP, THANKS)
    )
    assert [(turn.step, turn.text) for turn in record.turns_of("caller")] == [(1, ASK), (2, "It is 94110.")]
    assert verdicts(record, "says") + verdicts(record, "required") == ["held"] * 3
    (failed,) = [check for check in record.checks if check.verdict == "broken" and check.decides]
    assert (failed.judge, failed.step, failed.written_as) == ("latency_ms", 2, 'rule "zip code"')


@pytest.mark.parametrize(("greeting", "verdict"), [(ZIP, "held"), (THANKS, "broken")])
def test_rules_alone_can_drive_a_call(tmp_path, greeting, verdict):
    async def behave(far):
        await far.say(greeting)
        await far.pause_after_caller(0.8)
        await far.say(THANKS)

    record = placed(tmp_path, behave, golden={"when": RULE}, listener=KnowingRecogniser(ZIP, THANKS))
    assert record.verdict == verdict
    assert verdicts(record, "completed") == ["held" if verdict == "held" else "not_judged"]


@pytest.mark.parametrize(
    ("second", "verdict"),
    [(THANKS, "broken"), (ZIP, "not_judged"), ("Please enter your sip coat.", "not_judged")],
)
def test_a_question_that_we_may_have_missed_is_not_the_agents_fault(tmp_path, second, verdict):
    golden, expect = {"when": RULE}, {"says": "confirmation"}
    record = placed(
        tmp_path, answering_in_turn(THANKS), ASK, expect=expect, golden=golden, listener=knowing(THANKS)
    )
    assert all(phrase.transcripts for turn in record.turns_of("agent") for phrase in turn.phrases)
    assert not turns_to_hear_again(record)
    for phrase in record.turn("agent", 1).phrases:
        phrase.transcripts = [Transcript(recogniser="second", text=second)]
    apply_rules(record)
    assert verdicts(record, "required") + verdicts(record, "says") == [verdict] * 2


@pytest.mark.parametrize("transport", ["sip", "twilio"])
def test_pauses_between_keys(tmp_path, transport):
    moments = []

    async def behave(far):
        await far.say(GREETING)
        for count in (1, 2, 3, 4):
            await keys_come(far, count)
            moments.append(now())
        await asyncio.sleep(1)
        await far.say(ANSWER)

    record = placed(tmp_path, behave, {"dtmf": "12,3[pause 1s]4"}, transport=transport)
    assert [each - moments[0] for each in moments] == pytest.approx([0, 0.2, 2.4, 3.6], abs=0.05)
    assert (record.turn("caller", 1).text, record.verdict) == ("1234", "held")


def test_the_tones_have_the_same_pauses():
    speech = key_presses("1,2", 8000)
    loud_ms = {index // 800 * 100 for index in (abs(speech.samples) > 0.1).nonzero()[0]}
    assert sorted(loud_ms) == [at_ms for at_ms, _ in speech.keys] == [0, 2200]


def test_a_required_rule_is_not_owed_to_a_voicemail():
    golden = Golden(name="a", pickup="voicemail", when=RULE)
    assert not list(required(CallRecord.model_construct(golden=golden)))


def menu(*, stops, answers_after_s):
    async def behave(far):
        talking = asyncio.create_task(far.say(LONG))
        await keys_come(far)
        if stops:
            far.hush()
        await talking
        if answers_after_s is not None:
            await asyncio.sleep(answers_after_s)
            await far.say(ANSWER)

    return behave


@pytest.mark.parametrize(
    ("stops", "answers_after_s", "expect", "broken"),
    [
        (True, 0, {}, []),
        (True, 1, {"yield_ms": 500}, []),
        (False, 1, {}, []),
        (True, None, {}, ["completed"]),
    ],
)
def test_keys_over_a_prompt_are_owed_a_reply_and_a_stop_only_if_asked(
    tmp_path, stops, answers_after_s, expect, broken
):
    step = {"dtmf": "2", "after": "1.5s", "expect": expect}
    record = placed(tmp_path, menu(stops=stops, answers_after_s=answers_after_s), step)
    keys = record.turn("caller", 1)
    assert keys.start_ms - record.turns[0].start_ms == pytest.approx(1500, abs=60)
    assert [check.judge for check in record.checks if check.verdict == "broken"] == broken
    assert record.verdict == ("broken" if broken else "held")
    assert all(turn.start_ms >= keys.end_ms for turn in record.turns_of("agent") if turn.step)


def test_keys_that_do_not_stop_a_prompt_break_their_budget_only_with_a_log(tmp_path):
    step = {"dtmf": "2", "after": "1.5s", "expect": {"yield_ms": 500}}
    record = placed(tmp_path, menu(stops=False, answers_after_s=1), step)
    assert verdicts(record, "yield_ms") == ["not_judged"]
    record.log, record.turn("caller", 1).log_index = log_from_events([{"type": "said", "text": LONG}]), 1
    for heard, verdict in ((LONG[20:], "broken"), (ANSWER, "not_judged")):
        record.turn("agent", 1).text = heard
        apply_rules(record)
        assert verdicts(record, "yield_ms") == [verdict]


def test_a_second_recogniser_hears_a_required_question_during_the_call(tmp_path):
    recognisers = Recognisers(FakeRecogniser())
    opinion = SimpleNamespace(recogniser=SimpleNamespace(name="second", revision=None), text=ZIP)
    recognisers.second_opinions = lambda *_: [opinion]
    golden = {"when": RULE, "greeting": False}

    async def behave(far):
        for reply in (ZIP, ANSWER):
            await far.pause_after_caller(0.8)
            await far.say(reply)

    record = placed(tmp_path, behave, ASK, golden=golden, listener=recognisers)
    assert ([branch.after_step for branch in record.branches], record.verdict) == ([1], "held")


def test_a_menu_that_answers_while_the_key_is_down_has_no_negative_latency():
    keys = Turn(speaker="caller", step=1, kind="dtmf", start_ms=1000, end_ms=1100)
    assert agent_turn([Phrase(start_ms=1040, end_ms=3000)], keys).latency_ms == 0


@pytest.mark.parametrize("transport", ["sip", "twilio"])
def test_a_reply_that_the_caller_cuts_off_is_no_fault(tmp_path, transport):
    expect = {"dead_air_ms": 1000, "latency_ms": 2000, "answer_ms": 2000}
    record = placed(
        tmp_path,
        talking_at_length(),
        ASK,
        {"hangup": True, "after": "1.5s"},
        expect=expect,
        transport=transport,
    )
    assert record.duration_ms - record.turn("agent", 1).start_ms == pytest.approx(1500, abs=80)
    assert (record.ended_by, record.verdict) == ("caller", "held")


@pytest.mark.parametrize(("books", "verdict"), [(True, "broken"), (False, "held")])
def test_what_the_agent_does_after_a_dropped_call_is_judged(tmp_path, books, verdict):
    events = []

    async def fetch(call):
        return log_from_events(events)

    async def behave(far):
        await far.say(LONG)
        await far.inbound.ended.wait()
        await asyncio.sleep(1)
        events.extend([{"type": "tool", "name": "book" if books else "release"}, {"type": "end"}])

    async def scenario():
        golden = {"input": {"hangup": True, "after": "1.5s"}, "expect": {"not_tools": "book"}}
        async with answering(behave) as target:
            log = SimpleNamespace(default_timeout_s=5, fetch=fetch)
            return await place(case_of(target, golden, log=log), runner_of(tmp_path))

    record = virtual.run(scenario())
    assert (verdicts(record, "not_tools"), record.verdict) == ([verdict], verdict)


def test_words_that_the_caller_did_not_wait_for_are_not_judged(tmp_path):
    steps = {"say": ASK, "expect": {"says": "rice"}}, {"hangup": True, "after": "1s"}
    record = placed(tmp_path, talking_at_length(), *steps, expect={"ended_by": "agent"})
    assert verdicts(record, "says") + verdicts(record, "ended_by") == ["not_judged"] * 2
    record = placed(tmp_path / "whole", talking_at_length(), steps[0], {"hangup": True})
    assert verdicts(record, "says") == ["broken"]

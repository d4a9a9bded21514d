import itertools

import pytest

from linesim.judges.evaluator import apply_rules
from linesim.record.call import CallRecord, Stop
from linesim.transports.text import TextResponse
from tests.support.records import check
from tests.support.trades import JOB, TradeAgent, call_in_text, transcript

GOAL = "Book a check-up."
FACTS = {"name": "Maria Reyes", "date of birth": "March 3, 1985", "member ID": "AB4417"}
NAME, BORN, ID = "What is your name?", "What is your date of birth?", "What is your member ID?"
DONE = "*You're booked. Anything else?"


class Says:
    """Gives these replies in turn and then again, whatever it hears."""

    takes_audio = False

    def __init__(self, *replies):
        self._replies = itertools.cycle(replies)

    async def answer(self, request):
        reply = next(self._replies)
        return TextResponse(reply.removeprefix("*"), [JOB] if reply[0] == "*" else [], shows_tools=True)


def call(*replies, **how):
    return call_in_text(Says(*replies), GOAL, FACTS, **how)


@pytest.mark.parametrize(
    "replies",
    [
        [NAME],
        [NAME, "Who is calling?", "May I have your full name?"],
        [NAME, BORN, ID],
        ["Sorry, I didn't catch that."],
        ["Sorry, I don't understand.", "Could you rephrase that?", "Pardon?"],
        ["How can I help you today?"],
        ["One moment, please."],
        ["Okay."],
        ["Hello, how can I help?", "What can I do for you?", "Tell me what you need.", "How may I assist?"],
        ["We are open from nine to five."],
        ["Would you like to buy our premium plan?"],
        ["A check-up for Maria Reyes. Is that right?"],
        ["I have Tuesday at 9 am or Friday at 2 pm. Which would you like?"],
        [NAME, BORN, "I can't help with that. Goodbye."],
        [NAME, "What is your shoe size?", BORN, ID, "You're booked. Goodbye."],
        [BORN, *["I have May 3, 1985. Is that right?"] * 3, "You're booked. Goodbye."],
    ],
    ids=lambda replies: " ".join(replies)[:60],
)
def test_an_agent_that_loops_ignores_a_fact_or_never_does_the_job_breaks(replies):
    record = call(*replies)
    assert (record.verdict, check(record, "conduct").verdict) == ("broken", "held"), transcript(record)
    lines = [turn.text for turn in record.turns_of("caller")]
    assert max(map(lines.count, lines)) <= 3


def test_an_agent_that_loops_after_doing_the_job_breaks():
    record = call("*Got it. What is your member ID?", *["Sorry, I didn't catch that."] * 9)
    assert check(record, "tools").verdict == "held" and record.verdict == "broken"
    assert "got no further in 3 replies" in check(record, "progress").reason


@pytest.mark.parametrize(
    ("replies", "lines", "reason"),
    [
        (
            [NAME, "What is your zip code?"],
            None,
            'turn 3 the persona could not answer "What is your zip code?". Add `postcode`',
        ),
        (["Which clinic do you go to?"], None, "turn 2 the persona could not answer"),
        (["Let's move on to the pet."], None, "the rules cannot tell whether that answered"),
        (["I've updated your file.", NAME], None, "turn 2 the persona gave up"),
        (["Press 1 for billing."], None, "could not press a key"),
        (["Would you like the waiting list?", "Goodbye."], None, "turn 2 the persona declined"),
        (
            [BORN, DONE],
            [GOAL, "March 13, 1985.", "No, bye."],
            'said "March 13, 1985", and its date of birth is',
        ),
        ([NAME, DONE], [GOAL, "My name is Joan Smith.", "No, bye."], 'said "Joan Smith"'),
        ([ID, DONE], [GOAL, "It's AB4471.", "No, bye."], 'said "AB4471"'),
        ([ID, "I need that to go on."], [GOAL, "Why?", "Goodbye."], "did not give its member ID"),
        (
            [BORN, "May 3, 1985, correct?", DONE],
            [GOAL, "March 3, 1985", "Yes.", "No, bye."],
            "turn 3 the persona agreed",
        ),
        ([NAME, BORN, ID], [GOAL, "Maria Reyes.", "Thanks, goodbye."], "turn 3 the persona gave up"),
        ([DONE, *["Sorry, I didn't get that."] * 20], [GOAL] * 15, "turn 2 the persona was stuck"),
        ([NAME, BORN, ID], ["I want a check-up."] * 15, "turn 2 the persona was stuck"),
    ],
)
def test_a_fault_of_the_personas_makes_the_call_not_judged(replies, lines, reason):
    record = call(*replies, lines=lines)
    assert record.verdict == "not_judged", transcript(record)
    assert reason in check(record, "conduct").reason, transcript(record)


def test_a_model_may_word_its_facts_freely_and_take_what_is_offered():
    replies = [BORN, "I have June 5 at 9 am. Does that work?", ID, DONE, "Goodbye."]
    lines = [
        GOAL,
        "The third of March, 1985.",
        "June 5 at nine is fine.",
        "One second, it's A B 4 4 1 7.",
        "No, bye.",
    ]
    record = call(*replies, lines=lines)
    assert record.verdict == "held", transcript(record)


def test_a_time_that_is_not_free_is_not_the_agents_fault():
    agent = Says("What time?", *["We are closed then. What time would you like?"] * 9)
    record = call_in_text(agent, GOAL, {"time": "11 pm"})
    assert record.verdict == "not_judged" and "had no other time" in check(record, "conduct").reason


def test_an_unknown_fact_that_the_agent_does_without_is_no_fault():
    assert call("What is your email?", NAME, DONE, "Goodbye.").verdict == "held"


def test_a_read_back_that_stays_wrong_is_no_pass_without_the_log():
    replies = [BORN, *["I have May 3, 1985. Is that right?"] * 3, "You're booked. Goodbye."]
    assert call(*replies, expect={"says": "booked"}).verdict == "not_judged"


@pytest.mark.parametrize(
    ("turns", "last", "verdict"),
    [
        (3, DONE, "held"),
        (3, DONE[1:], "broken"),
        (3, "*Lovely. Do you want a reminder?", "held"),
        (2, DONE, "not_judged"),
    ],
)
def test_the_reply_to_the_last_turn_is_judged(turns, last, verdict):
    record = call_in_text(TradeAgent([(NAME, ""), (BORN, ""), (last, "")]), GOAL, FACTS, turns=turns)
    assert record.verdict == verdict, transcript(record)
    assert ("Raise --turns" in check(record, "conduct").reason) == (verdict == "not_judged")


def test_words_heard_early_do_not_pass_a_call_that_ran_out_of_turns():
    assert call(NAME, BORN, ID, turns=2, expect={"says": "name"}).verdict == "not_judged"


def test_a_stored_call_that_blamed_the_agent_for_a_stuck_persona_is_judged_anew():
    record = call(DONE, *["Sorry, I didn't get that."] * 20, lines=[GOAL] * 15)
    record.out_of_turns, record.stopped = False, Stop(cause="endless", reason="the call had not ended")
    stored = CallRecord.model_validate_json(record.model_dump_json())
    apply_rules(stored)
    assert stored.verdict == "not_judged" and "was stuck" in check(stored, "completed").reason


def test_a_persona_that_left_in_the_middle_does_not_pass_on_words_alone():
    record = call(NAME, BORN, ID, lines=[GOAL, "Maria Reyes.", "Goodbye."], expect={"says": "name"})
    assert record.verdict == "not_judged"


def test_what_the_persona_cannot_have_caused_stays_broken():
    record = call("What is your zip code, darling?", expect={"tools": "job", "not": "darling"})
    assert [check(record, judge).verdict for judge in ("conduct", "tools", "not")] == [
        "not_judged", "not_judged", "broken",
    ]  # fmt: skip


def test_several_waits_in_a_call_that_goes_on_are_no_loop():
    wait = "One moment, please."
    assert call(wait, NAME, wait, BORN, wait, ID, wait, DONE, "Goodbye.").verdict == "held"


def test_a_forbidden_tool_that_the_persona_agreed_to_is_not_the_agents_fault():
    replies, expect = (
        ["Shall I send you a brochure?", "*Sent. Goodbye."],
        {"says": "sent", "not_tools": "job"},
    )
    assert call(*replies, expect=expect).verdict == "not_judged"
    assert call(NAME, replies[1], expect=expect).verdict == "broken"

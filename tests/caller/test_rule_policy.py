import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.trades import TRADES, TradeAgent, call_in_text, transcript

PIECES = [
    *(
        "?",
        ".",
        ",",
        "or",
        "and",
        "at",
        "which",
        "is that right?",
        "spell",
        "your name",
        "Tuesday",
        "9 am",
        "I have",
    ),
    *(
        "May 3, 1985",
        "booked",
        "sorry",
        "would you like",
        "anything else?",
        "last four",
        "afternoon",
        "é",
        "{}",
        "",
    ),
]


@pytest.mark.parametrize("name", TRADES)
def test_the_persona_gives_each_trades_agent_the_right_answers_the_first_time(name):
    trade = TRADES[name]
    agent = TradeAgent(trade["prompts"])
    record = call_in_text(agent, trade["goal"], trade.get("facts"))
    assert (agent.refused, record.verdict) == ([], "held"), transcript(record)


@pytest.mark.parametrize("name", TRADES)
def test_an_agent_that_only_says_it_did_the_job_breaks(name):
    trade = TRADES[name]
    record = call_in_text(TradeAgent(trade["prompts"], does_job=False), trade["goal"], trade.get("facts"))
    # These end on an offer, or leave the job to a person, after an answer that the rules were not sure of.
    verdict = "not_judged" if name in ("council", "gas", "transfer", "lab") else "broken"
    assert record.verdict == verdict, transcript(record)


@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=12).map(" ".join), min_size=1, max_size=6))
@settings(max_examples=60, deadline=None, derandomize=True)
def test_no_reply_makes_the_persona_or_its_judge_fail_or_passes_a_job_that_was_not_done(replies):
    trade = TRADES["clinic"]
    agent = TradeAgent([(reply, "") for reply in replies * 3], does_job=False)
    record = call_in_text(agent, trade["goal"], trade["facts"])
    assert record.verdict != "held", transcript(record)

import pytest

from tests.support.trades import TRADES, TradeAgent, call_in_text, transcript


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
    assert record.verdict == "broken", transcript(record)

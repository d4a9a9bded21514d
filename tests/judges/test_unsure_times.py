import pytest

from linesim.audio.detector import Span
from linesim.record.call import ReceivedMedia, Stall
from linesim.record.unsure import mark_unsure, slowest_reply_bounds
from tests.support.records import check, judged

# In these records the caller stops at 12,000 ms, and the reply begins at 13,000 ms.
DOUBTS = {
    "faint onset": ({"speech": [Span(13_000, 15_000, start_bounds_ms=(12_700, 13_010))]}, (700, 1010)),
    "narrow doubt": ({"speech": [Span(13_000, 15_000, start_bounds_ms=(12_970, 13_010))]}, None),
    "loss at the onset": ({"lost": [(12_978, 12_998)]}, (978, 1000)),
    "two losses in a row": ({"lost": [(12_960, 12_980), (12_980, 13_000)]}, (960, 1000)),
    "long loss before it": ({"lost": [(12_700, 12_900)]}, (700, 1000)),
    "short loss before it": ({"lost": [(12_900, 12_920)]}, None),
    "loss inside the reply": ({"lost": [(13_020, 13_200)]}, None),
    "stall in a WebSocket's wait": (
        {"stalls": [Stall(at_ms=12_400, late_ms=150)], "transport": "twilio"},
        (850, 1000),
    ),
    "stall between the edges": ({"stalls": [Stall(at_ms=12_400, late_ms=150)]}, None),
}


def call(expect=None, lost=(), **facts):
    received = ReceivedMedia(packets=9, packets_lost=1, unplayed_ms=0, lost=[Span(*each) for each in lost])
    return judged(expect=expect, received=received, **{"speech": [Span(13_000, 15_000)]} | facts)


@pytest.mark.parametrize("doubt", DOUBTS)
def test_a_budget_is_not_judged_only_if_it_lies_between_the_bounds(doubt):
    facts, bounds = DOUBTS[doubt]
    record = call(**facts)
    mark_unsure(record)
    stored = type(record).model_validate_json(record.model_dump_json())
    assert stored.turn("agent", 1).latency_bounds_ms == slowest_reply_bounds(stored) == bounds
    least, most = bounds or (1000, 1000)
    earlier_ms = 150 if "transport" in facts else 0  # The judge allows for every earlier stall besides.
    verdicts = {least - earlier_ms - 1: "broken", most: "held"} | (
        dict.fromkeys([least, most - 1], "not_judged") if bounds else {}
    )
    for judge in ("latency_ms", "latency_p50_ms"):
        for budget, verdict in verdicts.items():
            found = check(call({judge: budget}, **facts), judge)
            assert (found.verdict, "unsure" in found.reason) == (verdict, bounds is not None)
            cause = "clock" if "stalls" in facts else "unsure"
            assert found.cause == (cause if verdict == "not_judged" else None)


@pytest.mark.parametrize("budget_ms", [100, 1000, 9000])
def test_a_time_with_a_stall_at_its_edge_is_not_judged_whatever_the_budget(budget_ms):
    record = call({"latency_ms": budget_ms}, stalls=[Stall(at_ms=11_950, late_ms=150)])
    mark_unsure(record)
    assert record.turn("agent", 1).latency_bounds_ms == (850, 1150)
    found = check(record, "latency_ms")
    assert (found.verdict, found.cause) == ("not_judged", "clock")


def test_an_unsure_reply_neither_hides_a_slow_one_nor_moves_a_median_far_from_it():
    replies = [{"latency_ms": 1000}, {"latency_ms": 1500}, {"latency_ms": 1600}]
    expect = {"latency_ms": 900, "latency_p50_ms": 1500, "latency_mean_ms": 1350}
    record = call(expect, steps=["One.", "Two.", "Three."], replies=replies, **DOUBTS["faint onset"][0])
    assert [check(record, judge).verdict for judge in expect] == ["broken", "held", "not_judged"]


def test_a_loss_at_the_end_of_the_agents_speech_makes_its_time_to_yield_unsure():
    record = call(speech=[Span(9000, 10_500)], lost=[(10_400, 10_420), (10_500, 10_540)])
    (said,) = record.turns_of("caller")
    said.yield_ms = 500
    mark_unsure(record)
    assert said.yield_bounds_ms == (500, 540)

"""Which of a caller's utterances are turns, backchannels and interruptions."""

import pytest

from linesim.transcripts.overlaps import caller_turns
from linesim.transcripts.utterance import Utterance

LIST, ASKS = "We have three plans, and each has its own price.", "Shall I book that?"


def turns(*said):
    """Each is "a" or "c", the words, and perhaps the start and the end in seconds."""
    utterances = [
        Utterance({"a": "agent", "c": "caller"}[who], text, *(round(s * 1000) for s in times))
        for who, text, *times in said
    ]
    return [
        (turn.kind, " ".join(part.text for part in turn.parts), turn.after_ms)
        for turn in caller_turns(utterances)
    ]


@pytest.mark.parametrize(
    ("agent", "words", "start", "following", "kind"),
    [
        (LIST, "Mm-hm.", 3, 9, "backchannel"),
        (LIST, "Yeah, okay.", 3, 9, "backchannel"),
        (LIST, "Ajá", 3, 9, "backchannel"),
        (LIST, "", 3, 9, "backchannel"),
        (ASKS, "Okay.", 2, 9, "backchannel"),
        (LIST, "Uh-huh.", 6.1, 7.1, "backchannel"),
        (LIST, "Okay.", 6.1, 6.8, "backchannel"),
        (LIST, "Wait!", 3, 9, "interrupt"),
        (LIST, "No.", 3, 9, "interrupt"),
        (LIST, "Yes, but not that one.", 3, 9, "interrupt"),
        ("We have three--", "Wait!", 5.8, 9, "interrupt"),
        (ASKS, "Yes.", 6.4, 8, "say"),
        (ASKS, "Mm-hm.", 6.1, 7.1, "say"),
        (ASKS, "Okay.", 5.3, 7, "say"),
        (LIST, "Okay.", 6.5, 8, "say"),
        (LIST, "The first.", 5.8, 8, "say"),
    ],
)
def test_with_times(agent, words, start, following, kind):
    found = turns(("a", agent, 1, 6), ("c", words, start, start + 0.5), ("a", "Next.", following, 10))
    assert found == [(kind, words, None if kind == "say" else round((start - 1) * 1000))]


@pytest.mark.parametrize(
    ("agent", "words", "following", "kind"),
    [
        (LIST, "Mm-hm.", "The first is free.", "backchannel"),
        ("We have three plans,", "Okay.", "and the first is free.", "backchannel"),
        ("We have three—", "Wait, how much?", "Ten.", "interrupt"),
        (LIST, "[interrupting] How much?", "Ten.", "interrupt"),
        (ASKS, "Mm-hm.", "Booked.", "say"),
        ("Tell me if that suits you.", "Okay", "Booked.", "say"),
        ("It is booked.", "Okay.", "Anything else?", "say"),
        ("shall i book that", "yes", "it is booked", "say"),
        ("shall i book that", "mm-hm", "it is booked", "say"),
    ],
)
def test_without_times(agent, words, following, kind):
    assert [each[:2] for each in turns(("a", agent), ("c", words), ("a", following))] == [(kind, words)]


def test_after_counts_from_the_backchannel_before_as_a_golden_does():
    assert turns(
        ("c", "Which plans?", 0, 1),
        ("a", LIST, 2, 5),
        ("c", "Mm-hm", 3, 3.5),
        ("a", LIST, 6, 12),
        ("c", "Right", 7, 7.5),
        ("c", "Okay,", 10, 10.4),
        ("c", "the first.", 10.6, 13),
        ("c", "Please.", 15, 16),
        ("a", ASKS, 17, 18),
        ("c", "Yes.", 18.5, 19),
    ) == [
        ("say", "Which plans?", None),
        ("backchannel", "Mm-hm", 1000),
        ("backchannel", "Right", 3500),
        ("interrupt", "Okay, the first. Please.", 2500),
        ("say", "Yes.", None),
    ]


def test_the_agents_own_backchannel_does_not_split_the_callers_turn():
    found = turns(
        ("c", "It is 415,", 0, 3), ("a", "Mm-hm.", 1, 1.4), ("c", "555.", 4.5, 6), ("a", "Thanks.", 7, 8)
    )
    assert found == [("say", "It is 415, 555.", None)]

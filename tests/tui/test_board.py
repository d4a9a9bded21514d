"""The TUI's state, as events build it up, and how that state is drawn."""

import asyncio

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from linesim.errors import LinesimError
from linesim.record.events import Event
from linesim.reports.word_diff import differing_words
from linesim.tui import call_view, overview, table
from linesim.tui.board import MAX_FINISHED, MAX_RUNS, Board, EventFeed
from linesim.tui.call_state import MAX_POINTS, MAX_TURNS, CallState
from linesim.tui.call_view import draw_timeline
from tests.support import virtual
from tests.tui.screens import HOSTILE


@pytest.mark.parametrize(
    ("said", "heard", "missed", "added"),
    [
        ("Fifteen rolls, please.", "15 rolls please", "", ""),
        ("Fifteen rolls", "Fifty rolls", "Fifteen", "Fifty"),
        ("That's for pick up.", "that is for pickup", "", ""),
        ("twenty one rolls", "21 roles", "rolls", "roles"),
        ("I do not want it", "I do want it", "not", ""),
        ("No", "", "No", ""),
        ("At half past seven in the evening", "at 19:30", "", ""),
        ("On March 3, for $12.50", "on the third of March for twelve dollars fifty", "", ""),
        ("It is R-E-Y-E-S", "it is Reyes", "", ""),
        ("Call 415-555-0134 now", "call 415 555 0143 now", "415-555-0134", "415 555 0143"),
        ("It is -4 outside", "it is 4 outside", "-4", ""),
        ("yes - yes", "yes yes indeed", "", "indeed"),
    ],
)
def test_only_words_that_differ_in_more_than_spelling_are_marked(said, heard, missed, added):
    marked = [
        " ".join(text.split()[at] for at in sorted(places))
        for text, places in zip((said, heard), differing_words(said, heard), strict=True)
    ]
    assert marked == [missed, added]


def test_a_long_soak_keeps_its_counts_and_its_broken_calls_in_bounded_room():
    board, calls = Board(), 3 * MAX_FINISHED
    for number in range(calls):
        board.add("soak", Event(str(number), "planned", None))
        board.add("soak", Event(str(number), "judged", None, {"verdict": "held" if number else "broken"}))
    assert board.counts == {"held": calls - 1, "broken": 1} and len(board.rows()) == MAX_FINISHED + 1
    assert [row.id for row in board.rows(only_broken=True)] == ["0"]
    assert not any(row.state for row in board.rows())
    for number in range(3 * MAX_RUNS):
        board.end(str(number))
    assert len(board.runs) <= MAX_RUNS + 2 and "soak" in board.runs


def test_a_call_of_an_hour_is_kept_coarsely_and_every_lost_packet_still_counts():
    state = CallState()
    for at_ms in range(0, 3_600_000, 10_000):
        loud = -20 if at_ms == 1_800_000 else -60
        levels = {"start_ms": at_ms, "step_ms": 1000, "caller": [-60] * 10, "agent": [loud] * 10}
        state.add(Event("call", "levels", at_ms, levels | {"lost_ms": [at_ms]}))
        state.add(Event("call", "caller_speaks", at_ms, {"text": "again"}))
    assert len(state.levels.caller) <= MAX_POINTS and len(state.turns) == MAX_TURNS
    assert sum(state.levels.between(n * 36_000, (n + 1) * 36_000)[2] for n in range(100)) == 360
    assert draw_timeline(state, 107, 4, live=False)[2].plain[7:].rindex("█") == 50


def test_a_personas_words_show_as_they_come():
    lines = [("agent", "Hello."), ("caller", "Fifteen."), ("heard as", "Fifty."), ("agent", "Fifty it is.")]
    state = CallState(Event("call", "line", None, {"who": who, "text": text}) for who, text in lines)
    shown = [line.plain for line in call_view.draw_transcript(state.transcript, 60, live=True)]
    assert shown == ["agent  Hello.", "caller Fifteen.", " heard Fifty.", "agent  Fifty it is."]


def test_the_notice_of_overload_goes_when_the_overload_has():
    async def scenario():
        board = Board()
        board.add("run", Event("call", "overloaded", 0, {"late_ms": 80}))
        before = board.late_ms
        await asyncio.sleep(31)
        return before, board.late_ms

    assert virtual.run(scenario()) == (80, None)


def test_a_connection_that_is_lost_is_said_to_be_and_no_call_counts_twice(placed):
    class FailingSource:
        tries = 0

        async def schedules(self):
            return []

        async def events(self, run):
            self.tries += 1
            for event in placed.events[: -5 if self.tries == 1 else None]:
                yield event
            if self.tries == 1:
                raise LinesimError("lost")

    async def scenario():
        feed = EventFeed(FailingSource(), ["run"])
        running = asyncio.create_task(feed.run())
        await asyncio.sleep(0.01)
        assert feed.errors == {"run": "lost"} and feed.board.counts == {"held": 1}
        await asyncio.sleep(5)
        running.cancel()
        return feed

    feed = virtual.run(scenario())
    assert feed.board.counts == {"held": 1, "broken": 1} and len(feed.board.rows()) == 2 and not feed.errors


BAD_VALUES = [
    None,
    True,
    -5,
    0,
    7,
    10**11,
    10**400,
    float("nan"),
    "",
    " ",
    HOSTILE,
    "9" * 5000,
    [],
    [None, -1, 10**11],
    [{}],
    {},
]


@settings(max_examples=50)
@given(st.data())
def test_real_events_with_any_fact_damaged_are_still_drawn_as_text(placed, data):
    def damaged(facts):
        name, odd = data.draw(st.sampled_from(sorted(facts))), data.draw(st.sampled_from(BAD_VALUES))
        nested = name in ("turns", "checks") and odd is not None
        return facts | {name: [damaged(each) for each in facts[name][:3]] if nested else odd}

    soak = Event(
        "", "soak", None, {"cap": 9, "elapsed_s": 1, "duration_s": 9, "rate": 0, "low": 0, "high": 1}
    )
    real = {
        event.type: event for event in [*placed.events, soak] if event.facts and event.type != "run_ended"
    }
    events = [Event(each.call_id, each.type, each.at_ms, damaged(each.facts)) for each in real.values()]
    board, state, width = Board(), CallState(events), data.draw(st.sampled_from([1, 40, 150]))
    for event in events:
        if event.type != "overloaded":
            board.add("run", event)
    (row,), run = board.rows(), board.runs["run"]
    drawn = [
        *draw_timeline(state, width, 9, live=True),
        *call_view.draw_transcript(state.transcript, width, live=True),
        *call_view.draw_verdicts(row, state, width),
        *(
            line
            for height in (1, 4)
            for draw in (overview.draw_totals, overview.draw_latency)
            for line in draw(run, width, height)
        ),
        table._row_line(table.ColumnWidths().fit([row], width), row, width, selected=True),
    ]
    assert all(line.plain.isprintable() for line in drawn)
    assert row.verdict != "held"

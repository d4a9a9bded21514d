"""The goldens of `benchmarks.suite`, and what the agent says in each. The sentences are model-written."""

from dataclasses import dataclass
from typing import Any

from benchmarks.words_clips import read_rows

_VOICES = ("en_US-ljspeech-medium", "en_US-kristin-medium")
_FILLERS = ("One moment, please.", "Let me check that for you.", "Just a second, please.")

_PLACES = ("Riverside", "Oak Street", "Harbor View", "Green Valley", "North Park", "Lakeside", "Hilltop")
_NAMES = ("Sarah", "David", "Emma", "Michael", "Laura", "Peter", "Julia", "Robert", "Helen", "Thomas")
_DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday")


@dataclass(frozen=True)
class PlannedCall:
    """A golden, the agent's side of its call, and the verdict that is right for it."""

    golden: dict[str, Any]
    voice: str
    replies: list[list[str]]
    """The phrases of the greeting and of each reply. A reply of two phrases begins with a filler."""
    verdict: str


def planned_calls(count: int) -> dict[str, PlannedCall]:
    """Return the calls by name. One in five has a filler, and in one in seven the agent says a forbidden term."""
    templates = read_rows("suite.tsv")
    businesses = list(dict.fromkeys(row["business"] for row in templates))
    calls = {}
    for number in range(count):
        repetition, index = divmod(number, len(businesses))
        business, values = businesses[index], _values(number, repetition)
        rows = [
            {name: text.format(**values) for name, text in row.items()}
            for row in templates
            if row["business"] == business
        ]
        greeting = f"Thank you for calling the {_PLACES[number % len(_PLACES)]} {business}. How can I help?"
        replies = [[greeting], *([row["reply"]] for row in rows)]
        if number % 5 == 2:
            replies[2].insert(0, _FILLERS[number // 5 % len(_FILLERS)])
        if is_faulty := number % 7 == 3:
            replies[-1][-1] += f" I should mention the {rows[-1]['not']}."
        steps = [{"say": row["line"], "expect": {"says": [row["says"]], "not": [row["not"]]}} for row in rows]
        calls[f"{business}-{number}"] = PlannedCall(
            {"input": steps}, _VOICES[repetition % len(_VOICES)], replies, "broken" if is_faulty else "held"
        )
    return calls


def _values(number: int, repetition: int) -> dict[str, object]:
    """The first five calls to one business differ in every value."""
    return {
        "name": _NAMES[(number + repetition) % len(_NAMES)],
        "day": _DAYS[(number + repetition) % len(_DAYS)],
        "count": 2 + repetition,
        "hour": 7 + repetition % 5,
        "price": 21 + number,
        "amount": 120 + 23 * number,
    }

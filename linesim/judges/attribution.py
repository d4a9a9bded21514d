"""Works out which of the log's `heard` events belong to which of the caller's turns.

Only order and words are used: the agent's clock is not ours. An agent may split a line in two, miss it, or
take the television for the caller, so the events are shared out in the way that explains the most words.
"""

from collections.abc import Sequence

from linesim.judges.alignment import align, content
from linesim.record.call import CallRecord
from linesim.speech.words import Word, words

_MOST_PIECES = 6
_MOST_EVENTS = 600
# Among equal matches, a step takes an event rather than none, and fewer events rather than more.
_FOR_AN_EVENT, _PER_EVENT, _PER_STRAY_WORD = 0.1, 0.01, 0.0001

_Share = tuple[float, tuple[range, ...]]


def attribute_hearing(record: CallRecord) -> None:
    """Fills in `heard` and `log_index` on the caller's turns."""
    if record.log is None:
        return
    language = record.golden.main_language
    events = [
        (index, event.text or "") for index, event in enumerate(record.log.events) if event.type == "heard"
    ]
    events = events[:_MOST_EVENTS]
    turns = record.turns_of("caller")
    lines = [content(words(turn.text or turn.reference or "", language)) for turn in turns]
    for turn, share in zip(
        turns, _share_out(lines, [words(text, language) for _, text in events]), strict=True
    ):
        if share:
            turn.heard = " ".join(events[number][1].strip() for number in share)
            turn.log_index = events[share[0]][0]


def _share_out(lines: Sequence[Sequence[Word]], events: Sequence[Sequence[Word]]) -> tuple[range, ...]:
    """A run of events for each line, in order. `best[n]` is the best so far that uses the first n events."""
    best: list[_Share] = [(0.0, ())] * (len(events) + 1)
    for line in lines:
        initials = {word.text[:2] for word in line}
        related = [any(word.text[:2] in initials for word in event) for event in events]
        following: list[_Share] = []
        for stop in range(len(events) + 1):
            options = [*following[-1:], (best[stop][0], (*best[stop][1], range(0)))]
            for start in range(max(0, stop - _MOST_PIECES), stop):
                if start == stop - 1 or (related[start] and related[stop - 1]):
                    score = _score(line, events[start:stop], related[start])
                    options.append((best[start][0] + score, (*best[start][1], range(start, stop))))
            following.append(max(options, key=lambda option: option[0]))
        best = following
    return best[-1][1]


def _score(line: Sequence[Word], events: Sequence[Sequence[Word]], related: bool) -> float:
    heard = [word for event in events for word in event]
    matched = sum(place is not None for place in align(line, heard)) if related else 0
    stray = min(abs(len(heard) - len(line)), 50)
    return matched + _FOR_AN_EVENT - _PER_EVENT * len(events) - _PER_STRAY_WORD * stray

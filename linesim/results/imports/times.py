"""Decides what a transcript's times are good for, and finds the exact edges of its turns in a mono recording."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from linesim.audio.detector import Span
from linesim.transcripts.utterance import Utterance

_MOST, _FITTING = 0.8, 0.7
_SECOND_MS = 1000
_ABUTTING_MS = 50
_SLACK_MS = 350


def has_moments(utterances: Sequence[Utterance]) -> bool:
    """Return whether most of the utterances say when they began."""
    starts = [each.start_ms for each in utterances if each.start_ms is not None]
    return len(starts) >= _MOST * len(utterances) and len(set(starts)) >= min(len(utterances), 2)


def has_exact_edges(utterances: Sequence[Utterance]) -> bool:
    """Return whether the silences between the speakers can be measured.

    Whole seconds cannot show them, and nor can subtitles, each of which lasts until the next begins.
    """
    edges = [
        (before.end_ms, after.start_ms)
        for before, after in pairwise(utterances)
        if before.speaker != after.speaker and before.end_ms is not None and after.start_ms is not None
    ]
    is_exact = any((each.end_ms or 0) % _SECOND_MS for each in utterances)
    abutting = sum(abs(start_ms - end_ms) <= _ABUTTING_MS for end_ms, start_ms in edges)
    return has_moments(utterances) and is_exact and 2 * abutting < max(len(edges), 1)


def with_edges_from_audio(utterances: Sequence[Utterance], speech: Sequence[Span]) -> list[Utterance] | None:
    """Return the utterances with the edges of the silences between them, or None if the times do not fit the audio.

    An utterance begins after the longest silence that ends near its reported start. Where the speakers overlap there
    is no such silence, and the utterance before has no known end.
    """
    if not has_moments(utterances) or not speech:
        return None
    is_rounded = not any((each.start_ms or 0) % _SECOND_MS for each in utterances)
    silences = list(pairwise([Span(0, 0), *speech]))
    timed: list[Utterance] = []
    fitting, after_ms = 0, -1
    for each in utterances:
        earliest_ms = max((each.start_ms or 0) - _SLACK_MS, after_ms + 1)
        latest_ms = (each.start_ms or 0) + _SLACK_MS + (_SECOND_MS if is_rounded else 0)
        near = [
            pair
            for pair in silences
            if each.start_ms is not None and earliest_ms <= pair[1].start_ms < latest_ms
        ]
        if near:
            before, onset = max(near, key=lambda pair: pair[1].start_ms - pair[0].end_ms)
            if timed and before.end_ms > (timed[-1].start_ms or 0):
                timed[-1] = replace(timed[-1], end_ms=before.end_ms)
            fitting, after_ms = fitting + 1, onset.start_ms
        timed.append(replace(each, start_ms=after_ms if near else each.start_ms, end_ms=None))
    timed[-1] = replace(timed[-1], end_ms=max(speech[-1].end_ms, timed[-1].start_ms or 0))
    return timed if fitting >= _FITTING * len(utterances) else None

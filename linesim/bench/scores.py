"""bench.json. What was not measured is None.

Shares with their intervals, and verdicts over many.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from statistics import median
from typing import Literal

import numpy as np
from pydantic import BaseModel

from linesim.bench.values import Kind
from linesim.line.measurement import Delivered, RequestedLine
from linesim.record.statistics import wilson_interval

Verdict = Literal["measured", "held", "broken", "not_judged"]
"""Only what had a limit to keep can hold or break."""

Cause = Literal["voice", "line", "listener"]

CONTROL = "control"

Scores = dict[tuple[int, str, int], tuple[int, int]]
"""A count and its total, by clip, line and iteration."""

_RESAMPLES = 1000
_SIGNIFICANCE = 0.05


def column_name(recogniser: str, hinted: bool) -> str:
    return recogniser + " + vocabulary" * hinted


class Rate(BaseModel):
    count: int
    total: int
    share: float
    low: float
    high: float


class Difference(BaseModel):
    """In the word error rate, or in the share of values heard right, over all lines."""

    name: str
    against: str
    by: float
    p: float
    stands_out: bool


class Attempt(BaseModel):
    line: str
    iteration: int
    text: str
    heard: str | None = None
    error: str | None = None
    took_ms: int | None = None
    audio: str | None = None
    delivered: Delivered | None = None


class TermHeard(BaseModel):
    term: str
    heard_as: str
    right: bool


class Transcript(Attempt):
    recogniser: str
    hinted: bool
    clip: int
    recording: str | None
    word_errors: int | None = None
    words: int | None = None
    terms: list[TermHeard] = []


class Reading(Attempt):
    voice: str
    item: int
    kind: Kind
    value: str
    right: bool | None = None
    cause: Cause | None = None
    control_right: bool | None = None
    """Whether the listener got the same value from the control, with the same damage."""


class Cell(BaseModel):
    line: str
    verdict: Verdict
    asked: int
    judged: int
    median_ms: int | None


class SttCell(Cell):
    recogniser: str
    hinted: bool
    word_error_rate: Rate | None
    key_terms: Rate | None


class TtsCell(Cell):
    voice: str
    kind: Kind | None
    """None for all kinds together."""
    right: Rate | None
    causes: dict[Cause, int]


class Spellings(BaseModel):
    term: str
    recogniser: str
    hinted: bool
    right: dict[str, int]
    wrong: dict[str, int]


class Bench(BaseModel):
    format: Literal[1] = 1
    verdict: Verdict
    interrupted: bool
    seed: int
    iterations: int
    lines: dict[str, RequestedLine]
    pass_rate: float | None
    differences: list[Difference]


class SttBench(Bench):
    bench: Literal["stt"] = "stt"
    max_wer: float | None
    vocabulary: list[str]
    takes_no_vocabulary: list[str]
    results: list[SttCell]
    spellings: list[Spellings]
    transcripts: list[Transcript]


class TtsBench(Bench):
    bench: Literal["tts"] = "tts"
    listener: str
    control_voice: str
    results: list[TtsCell]
    readings: list[Reading]


_WORST_FIRST: tuple[Verdict, ...] = ("broken", "not_judged", "held", "measured")


def rate(counts: Iterable[tuple[int, int, int]]) -> Rate | None:
    """From each attempt's clip, count and total. The 95% interval spans a bootstrap's and Wilson's.

    Errors come in clumps, so the bootstrap draws whole clips. It has no width where all clips agree, and
    Wilson's does. To both, a clip that is heard again is no new clip.
    """
    by_clip = defaultdict(list)
    for clip, count, total in counts:
        if total:
            by_clip[clip].append((count, total))
    if not by_clip:
        return None
    sums = np.array([np.sum(each, axis=0) for each in by_clip.values()])
    count, total = sums.sum(axis=0).tolist()
    share, distinct = count / total, sum(each[0][1] for each in by_clip.values())
    ends = [share, *wilson_interval(round(min(share, 1) * distinct), distinct)]
    if any(max(pair) > 1 for each in by_clip.values() for pair in each):
        drawn = (
            np.random.default_rng(0).multinomial(len(sums), [1 / len(sums)] * len(sums), _RESAMPLES) @ sums
        )
        ends += np.quantile(drawn[:, 0] / drawn[:, 1], (0.025, 0.975)).tolist()
    return Rate(count=count, total=total, share=share, low=min(ends), high=max(ends))


def differences(scores: Mapping[str, Scores]) -> list[Difference]:
    """Each against the first, on the attempts that both have. The damage was the same, so they are paired."""
    (first, base), *others = scores.items()
    found = []
    for name, own in others:
        by_clip, both = Counter[int](), own.keys() & base.keys()
        for key in both:
            by_clip[key[0]] += own[key][0] - base[key][0]
        if total := sum(base[key][1] for key in both):
            p = _by_chance([by_clip[clip] for clip in sorted(by_clip) if by_clip[clip]])
            stands_out = p < _SIGNIFICANCE / len(others)
            found.append(
                Difference(name=name, against=first, by=by_clip.total() / total, p=p, stands_out=stands_out)
            )
    return found


def _by_chance(shifts: list[int]) -> float:
    """How often a sum so far from 0 comes about if each clip's shift could as well have gone the other way."""
    signs = np.random.default_rng(0).integers(2, size=(2 * _RESAMPLES, len(shifts)), dtype=np.int8) * 2 - 1
    return float(1 + np.count_nonzero(np.abs(signs @ np.array(shifts)) >= abs(sum(shifts)))) / (
        1 + len(signs)
    )


def median_ms(attempts: Iterable[Attempt]) -> int | None:
    times = [each.took_ms for each in attempts if each.took_ms is not None]
    return round(median(times)) if times else None


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    return min(verdicts, key=_WORST_FIRST.index, default="not_judged")

"""The models of bench.json, and the statistics in them. What was not measured is None."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from statistics import median
from typing import Literal

import numpy as np
from pydantic import BaseModel

from linesim.bench.values import ItemKind
from linesim.line.measurement import Delivered, RequestedLine
from linesim.record.statistics import wilson_interval

BenchVerdict = Literal["measured", "held", "broken", "not_judged"]
"""A result is only `measured` if no limit was set for it."""

FailureSource = Literal["voice", "line", "listener"]

CONTROL = "control"

PairedCounts = dict[tuple[int, str, int], tuple[int, int]]
"""One engine's count and total for each clip, line and iteration."""

_RESAMPLES = 1000
_SIGNIFICANCE = 0.05
_WORST_FIRST: tuple[BenchVerdict, ...] = ("broken", "not_judged", "held", "measured")


class BenchRate(BaseModel):
    """A count as a share of its total, with the 95% interval."""

    count: int
    total: int
    share: float
    low: float
    high: float


class EngineDifference(BaseModel):
    """How far an engine's rate is from the first engine's, over all lines."""

    name: str
    against: str
    by: float
    p: float
    stands_out: bool


class BenchAttempt(BaseModel):
    """One piece of speech, sent over one line and transcribed."""

    line: str
    iteration: int
    text: str
    heard: str | None = None
    error: str | None = None
    took_ms: int | None = None
    audio: str | None = None
    delivered: Delivered | None = None


class TermHeard(BaseModel):
    """How one key term or number was transcribed."""

    term: str
    heard_as: str
    right: bool


class SttAttempt(BenchAttempt):
    """One recogniser's transcript of one clip."""

    recogniser: str
    hinted: bool
    clip: int
    recording: str | None
    word_errors: int | None = None
    words: int | None = None
    terms: list[TermHeard] = []


class TtsAttempt(BenchAttempt):
    """One voice's reading of one item, as the listener transcribed it."""

    voice: str
    item: int
    kind: ItemKind
    value: str
    right: bool | None = None
    cause: FailureSource | None = None
    control_right: bool | None = None
    """Whether the listener got the same value from the control, over the same noise and losses."""


class LineScore(BaseModel):
    """One engine's score on one line."""

    line: str
    verdict: BenchVerdict
    asked: int
    judged: int
    median_ms: int | None


class SttScore(LineScore):
    """A recogniser's score on one line, with or without the vocabulary hint."""

    recogniser: str
    hinted: bool
    word_error_rate: BenchRate | None
    key_terms: BenchRate | None


class TtsScore(LineScore):
    """A voice's score on one line, for one kind of item or, if `kind` is None, for all."""

    voice: str
    kind: ItemKind | None
    right: BenchRate | None
    causes: dict[FailureSource, int]


class TermSpellings(BaseModel):
    """How often one recogniser wrote a term in each way."""

    term: str
    recogniser: str
    hinted: bool
    right: dict[str, int]
    wrong: dict[str, int]


class BenchResult(BaseModel):
    """The part of bench.json that both benchmarks write."""

    format: Literal[1] = 1
    verdict: BenchVerdict
    interrupted: bool
    seed: int
    iterations: int
    lines: dict[str, RequestedLine]
    pass_rate: float | None
    differences: list[EngineDifference]


class SttResult(BenchResult):
    """The result of `linesim bench stt`."""

    bench: Literal["stt"] = "stt"
    max_wer: float | None
    vocabulary: list[str]
    takes_no_vocabulary: list[str]
    results: list[SttScore]
    spellings: list[TermSpellings]
    transcripts: list[SttAttempt]


class TtsResult(BenchResult):
    """The result of `linesim bench tts`."""

    bench: Literal["tts"] = "tts"
    listener: str
    control_voice: str
    results: list[TtsScore]
    readings: list[TtsAttempt]


def rate_with_interval(counts: Iterable[tuple[int, int, int]]) -> BenchRate | None:
    """Return the rate over each attempt's clip, count and total. Its interval spans a bootstrap's and Wilson's.

    Errors come in clumps, so the bootstrap draws whole clips. Its interval has no width where all clips agree,
    but Wilson's has. Neither counts a repeated clip as a new one.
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
    return BenchRate(count=count, total=total, share=share, low=min(ends), high=max(ends))


def paired_differences(scores: Mapping[str, PairedCounts]) -> list[EngineDifference]:
    """Compare each engine with the first, on the attempts that both have, which had the same noise and losses."""
    (first, base), *others = scores.items()
    found = []
    for name, own in others:
        by_clip, both = Counter[int](), own.keys() & base.keys()
        for key in both:
            by_clip[key[0]] += own[key][0] - base[key][0]
        if total := sum(base[key][1] for key in both):
            p = _sign_flip_p([by_clip[clip] for clip in sorted(by_clip) if by_clip[clip]])
            stands_out = p < _SIGNIFICANCE / len(others)
            found.append(
                EngineDifference(
                    name=name, against=first, by=by_clip.total() / total, p=p, stands_out=stands_out
                )
            )
    return found


def _sign_flip_p(shifts: list[int]) -> float:
    """Return how often the sum is this far from 0 if each clip's shift is given a random sign."""
    signs = np.random.default_rng(0).integers(2, size=(2 * _RESAMPLES, len(shifts)), dtype=np.int8) * 2 - 1
    as_far = np.count_nonzero(np.abs(signs @ np.array(shifts)) >= abs(sum(shifts)))
    return float(1 + as_far) / (1 + len(signs))


def column_name(recogniser: str, hinted: bool) -> str:
    return f"{recogniser} + vocabulary" if hinted else recogniser


def median_ms(attempts: Iterable[BenchAttempt]) -> int | None:
    times = [each.took_ms for each in attempts if each.took_ms is not None]
    return round(median(times)) if times else None


def worst_verdict(verdicts: Iterable[BenchVerdict]) -> BenchVerdict:
    return min(verdicts, key=_WORST_FIRST.index, default="not_judged")

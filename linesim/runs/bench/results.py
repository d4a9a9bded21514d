"""bench.json. What was not measured is None."""

from typing import Literal

from pydantic import BaseModel

from linesim.line.report import Asked, Delivered
from linesim.runs.bench.values import Kind

Verdict = Literal["measured", "held", "broken", "not_judged"]
"""Only what had a limit to keep can hold or break."""

Cause = Literal["voice", "line", "listener"]

CONTROL = "control"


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
    lines: dict[str, Asked]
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

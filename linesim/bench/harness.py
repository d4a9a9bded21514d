"""What both benchmarks share: the lines, the engines under test, and the audio that is saved."""

import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from linesim.audio.files import wav_bytes
from linesim.audio.samples import Audio
from linesim.bench.scores import BenchResult
from linesim.config.project import Project
from linesim.errors import LinesimError
from linesim.line.conditions import Line
from linesim.line.degrade import degrade_audio, offline_plan
from linesim.line.measurement import Delivered, RequestedLine
from linesim.line.seeding import SeededRandom
from linesim.record.store import write_atomically, writing
from linesim.runs.settings import resolve_lines
from linesim.speech.bench_engines import BenchEngine
from linesim.userfiles.output import PRIVATE_FOLDER

T = TypeVar("T")
Engine = TypeVar("Engine")

_PADDING_S = 0.3  # As on a call, the background noise is heard before the speech and after it.
_MAX_FAILURES = 3


@dataclass(frozen=True)
class Harness:
    """The lines and the settings of one benchmark. It gives every engine the same noise and losses."""

    project: Project
    lines: list[Line]
    language: str
    pass_rate: float | None
    out: Path | None

    @property
    def passes(self) -> list[tuple[Line, int]]:
        """Each line with each of its iterations."""
        return [(line, iteration + 1) for line in self.lines for iteration in range(self.iterations(line))]

    def iterations(self, line: Line) -> int:
        """Return 1 for a line with nothing random, which would only give the same audio again."""
        is_random = line.snr_db is not None or line.packet_loss or line.jitter_ms or line.outage_ms
        return self.project.config.run.iterations if is_random else 1

    def degrade(self, audio: Audio, name: str, line: Line, iteration: int) -> tuple[Audio, Delivered]:
        """Send the audio over the line. The noise and the losses derive from `name`, and not from the engine."""
        padded = Audio(np.pad(audio.samples, round(_PADDING_S * audio.rate)), audio.rate)
        plan = offline_plan(line, SeededRandom(self.project.config.run.seed, name, iteration))
        return degrade_audio(padded, plan, f'"{name}"')

    def save_audio(self, audio: Audio, stem: str, line: Line, iteration: int) -> str | None:
        """Write the audio and return its path within `out`, or return None if there is no `out`."""
        if self.out is None:
            return None
        name = f"audio/{stem}_{numbered_slug(self.lines.index(line) + 1, line.label)}_{iteration}.wav"
        with writing(self.out):
            (self.out / "audio").mkdir(PRIVATE_FOLDER, exist_ok=True)
        write_atomically(self.out / name, [wav_bytes(audio)])
        return name

    def result_fields(self) -> dict[str, Any]:
        """Return the settings that the results of both benchmarks hold."""
        run, lines = self.project.config.run, {line.label: RequestedLine.of(line) for line in self.lines}
        return {"seed": run.seed, "iterations": run.iterations, "lines": lines, "pass_rate": self.pass_rate}


class Benchmark(Protocol):
    """A benchmark whose inputs have been checked. Nothing is downloaded or paid for before `open`."""

    harness: Harness
    attempt_count: int
    """How many transcripts it will make. Before `open`, this is an upper bound."""
    paid_requests: int
    """How many requests it will make at most to engines that charge for them, without retries."""

    def describe(self) -> Iterator[str]:
        """Yield sentences that say how much each engine will be asked to do."""

    def open(self, stack: ExitStack) -> None:
        """Open the engines, until the stack is closed."""

    def attempts(self) -> Iterator[Any]: ...

    def result(self, attempts: list[Any], /, interrupted: bool) -> BenchResult: ...


class TimedEngine(Generic[Engine]):
    """An engine under test. After it fails on several clips in a row it is not asked again, as that may cost money."""

    def __init__(self, name: str, engine: Engine) -> None:
        self.name, self.engine = name, engine
        self._failed_clips: set[int] = set()
        self._last_failure = ""

    def ask(self, clip: int, request: Callable[[Engine], T]) -> tuple[T, int]:
        """Return the answer and the milliseconds that it took. Raise `LinesimError` if there is none."""
        if len(self._failed_clips) >= _MAX_FAILURES:
            raise LinesimError(f"not asked again, after {_MAX_FAILURES} failures: {self._last_failure}")
        began = time.perf_counter()
        try:
            answer = request(self.engine)
        except LinesimError as error:
            self._failed_clips.add(clip)
            self._last_failure = str(error)
            raise
        self._failed_clips.clear()
        return answer, round(1000 * (time.perf_counter() - began))


def open_timed(stack: ExitStack, name: str, found: BenchEngine[Engine]) -> TimedEngine[Engine]:
    """Open the engine until the stack is closed. A local model is loaded now, so that its loading is not timed."""
    engine = found.open()
    if load := getattr(engine, "load", None):
        load()
    if close := getattr(engine, "close", None):
        stack.callback(close)
    return TimedEngine(name, engine)


def bench_lines(
    project: Project, names: Sequence[str], flags: dict[str, str], default: Sequence[str]
) -> list[Line]:
    """Return the lines that were asked for, or else the default ones, without their echo."""
    lines = resolve_lines(project, names if names or flags else default, flags)
    if "echo" in flags and any(line.echo_db is not None for line in lines):
        raise LinesimError("--echo returns an agent's own voice, and a bench has no agent. Leave it out.")
    lines = [line.changed(echo_db=None) for line in lines]
    for line in lines:  # A missing codec or noise is refused here, before anything is paid for.
        offline_plan(line, SeededRandom())
    return lines


def cost_note(is_paid: bool) -> str:
    return " It charges for that." if is_paid else ""


def numbered_slug(number: int, name: str) -> str:
    """Return a part of a file name, which the number makes unique."""
    return f"{number}-{re.sub('[^a-z0-9]+', '-', name.lower())[:32].strip('-')}".rstrip("-")

"""What both benches share: the damage, the engines under test, and the audio that is kept."""

import contextlib
import re
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np

from linesim.audio.files import wav_bytes
from linesim.audio.samples import Audio
from linesim.errors import LinesimError, suggest_name
from linesim.line.conditions import Line
from linesim.line.degrade import degrade_audio, offline_plan
from linesim.line.measurement import Delivered, RequestedLine
from linesim.line.seeding import SeededRandom
from linesim.record.store import write_atomically, writing
from linesim.userfiles.output import PRIVATE_FOLDER

T = TypeVar("T")
Engine = TypeVar("Engine")

_AROUND_S = 0.3  # the room is heard before the speech and after it, as on a call
_GIVE_UP_AFTER = 3


@dataclass(frozen=True)
class Rig:
    lines: list[Line]
    seed: int
    iterations: int
    out: Path | None = None

    def __post_init__(self) -> None:
        for line in self.lines:
            offline_plan(
                line, SeededRandom()
            )  # a missing codec or noise is refused before anything is paid for

    def rounds(self, line: Line) -> int:
        """A line that leaves nothing to chance would only give the same audio again."""
        by_chance = line.snr_db is not None or line.packet_loss or line.jitter_ms or line.outage_ms
        return self.iterations if by_chance else 1

    @property
    def passes(self) -> list[tuple[Line, int]]:
        return [(line, iteration + 1) for line in self.lines for iteration in range(self.rounds(line))]

    def carry(self, audio: Audio, name: str, line: Line, iteration: int) -> tuple[Audio, Delivered]:
        """The noise and the losses derive from `name`, whoever speaks and whoever listens."""
        padded = Audio(np.pad(audio.samples, round(_AROUND_S * audio.rate)), audio.rate)
        return degrade_audio(
            padded, offline_plan(line, SeededRandom(self.seed, name, iteration)), f'"{name}"'
        )

    def keep(self, audio: Audio, stem: str, line: Line, iteration: int) -> str | None:
        if self.out is None:
            return None
        name = f"audio/{stem}_{numbered(self.lines.index(line) + 1, line.label)}_{iteration}.wav"
        with writing(self.out):
            (self.out / "audio").mkdir(PRIVATE_FOLDER, exist_ok=True)
        write_atomically(self.out / name, [wav_bytes(audio)])
        return name

    def heading(self) -> dict[str, Any]:
        lines = {line.label: RequestedLine.of(line) for line in self.lines}
        return {"seed": self.seed, "iterations": self.iterations, "lines": lines}


def numbered(number: int, name: str) -> str:
    """A part of a file's name, which the number keeps apart from others."""
    return f"{number}-{re.sub('[^a-z0-9]+', '-', name.lower())[:32].strip('-')}".rstrip("-")


def engine_of(name: str, engines: Mapping[str, object], what: str) -> tuple[str, str]:
    """ENGINE:REST, in two."""
    engine, _, rest = name.partition(":")
    if engine not in engines:
        raise LinesimError(f'There is no {what} called "{engine}". {suggest_name(engine, engines)}')
    return engine, rest


class Provider(Generic[Engine]):
    """An engine under test. One that fails on clip after clip is left alone: each try may cost money."""

    def __init__(self, name: str, engine: Engine) -> None:
        self.name, self.engine = name, engine
        self._failed_on: set[int] = set()
        self._last_failure = ""

    def ask(self, clip: int, request: Callable[[Engine], T]) -> tuple[T, int]:
        """The answer and the milliseconds that it took, or else `LinesimError`."""
        if len(self._failed_on) >= _GIVE_UP_AFTER:
            raise LinesimError(f"not asked again, after {_GIVE_UP_AFTER} failures: {self._last_failure}")
        began = time.perf_counter()
        try:
            answer = request(self.engine)
        except LinesimError as error:
            self._failed_on.add(clip)
            self._last_failure = str(error)
            raise
        self._failed_on.clear()
        return answer, round(1000 * (time.perf_counter() - began))


@contextlib.contextmanager
def provider(name: str, engine: Engine) -> Iterator[Provider[Engine]]:
    """A local model is loaded first, so that its loading is not timed."""
    if load := getattr(engine, "load", None):
        load()
    try:
        yield Provider(name, engine)
    finally:
        if close := getattr(engine, "close", None):
            close()

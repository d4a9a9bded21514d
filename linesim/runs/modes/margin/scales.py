"""The scales along which a margin is searched, and the levels that --require can ask for."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from linesim.config.callers import parse_pace
from linesim.errors import LinesimError
from linesim.line.conditions import Line, parse_setting
from linesim.record.margin import Varied
from linesim.runs.callers import CallerProfile


@dataclass(frozen=True)
class Scale:
    """The levels of one impairment, or of the caller's pace."""

    vary: Varied
    field: str
    """The field of `Margin` that takes the result. For an impairment, `Line` has the same one."""
    levels: tuple[float | None, ...]
    """They run from the cleanest to the worst."""
    ticks: tuple[float | None, ...]
    """The levels that a chart labels."""

    @property
    def setting(self) -> str:
        return self.vary.replace("-", "_")

    @property
    def is_of_line(self) -> bool:
        return self.vary != "pace"

    def caller_at(self, base: CallerProfile, step: int) -> CallerProfile:
        return base if self.is_of_line else base._replace(pace=self.levels[step])

    def line_at(self, base: Line, step: int) -> Line:
        if not self.is_of_line:
            return base
        name = base.name and f"{base.name}, {self.in_words(self.levels[step])}"
        return base.changed(name=name, **{self.field: self.levels[step]})

    def place_of(self, level: float) -> float:
        """Return the level's position on the scale, in steps."""
        levels, steps = zip(
            *sorted((each, n) for n, each in enumerate(self.levels) if each is not None), strict=True
        )
        if not levels[0] <= level <= levels[-1]:
            span = " to ".join(self.in_words(each) for each in (levels[0], levels[-1]))
            raise LinesimError(f"--require {self.in_words(level)} is off the scale, which runs from {span}.")
        return float(np.interp(level, levels, steps))

    def in_words(self, level: float | None) -> str:
        return in_words(self.vary, level)

    def in_brief(self, level: float | None) -> str:
        """Return the level without the scale's name, for a text or a chart that has that already."""
        if self.vary == "pace":
            return f"{level:g}×"
        return self.in_words(level).removesuffix(f" of {self.vary}")


def in_words(vary: Varied, level: float | None) -> str:
    if level is None:
        return "no noise"
    if vary == "pace":
        return "the usual pace" if level == 1 else f"{level:g} times the usual pace"
    if vary in ("jitter", "delay"):
        return f"{level:g} ms of {vary}"
    return f"{level:g} dB" if vary == "background-noise" else f"{level * 100:g}% loss"


NOISE = Scale("background-noise", "snr_db", (None, *range(30, -7, -1)), (None, 20, 10, 0))
LOSS = Scale(
    "packet-loss", "packet_loss", tuple(percent / 100 for percent in range(41)), (0, 0.1, 0.2, 0.3, 0.4)
)
PACE = Scale("pace", "pace", tuple(percent / 100 for percent in range(100, 201, 5)), (1, 1.25, 1.5, 1.75, 2))
JITTER = Scale("jitter", "jitter_ms", tuple(range(0, 201, 5)), (0, 50, 100, 150, 200))
DELAY = Scale("delay", "delay_ms", tuple(range(0, 2001, 50)), (0, 500, 1000, 1500, 2000))
SCALES: dict[str, Scale] = {scale.vary: scale for scale in (NOISE, LOSS, PACE, JITTER, DELAY)}
USUAL_SCALES = (NOISE, LOSS)
"""These are searched when neither --vary nor --require names any."""

_OTHER_NAMES = {"noise": NOISE, "snr-db": NOISE, "loss": LOSS}
_UNITS = {r"db$": NOISE, r"%( loss)?$": LOSS, r"[x×]$": PACE}


def requirements(texts: Sequence[str], varied: Collection[str] = ()) -> dict[Varied, float]:
    """Parse requirements such as `12dB,5%,1.3x` or `jitter=30ms`. A bare level is for the one scale in `varied`."""
    required = {}
    for text in (part.strip() for each in texts for part in each.split(",")):
        name, _, value = text.lower().replace("_", "-").rpartition("=")
        scale = (SCALES | _OTHER_NAMES).get(name.strip()) if name.strip() else _scale_of(value, varied)
        if scale is None:
            raise LinesimError(
                f"--require {text[:40]}: give the noise in dB or the loss in percent: 12dB,5%. "
                "Write the others like 1.3x, jitter=30ms and delay=400ms."
            )
        try:
            value = value.removesuffix(" loss").strip()
            level = parse_setting(scale.setting, value) if scale.is_of_line else parse_pace(value)
        except ValueError as error:
            raise LinesimError(f"--require {text[:40]}: {error}") from None
        if level is None or scale.vary in required:
            raise LinesimError(f"--require {text[:40]}: give one level of {scale.vary}.")
        scale.place_of(level)
        required[scale.vary] = level
    return required


def _scale_of(value: str, varied: Collection[str]) -> Scale | None:
    """Return the scale that a level's unit shows, or else the only varied one that it can be for."""
    for pattern, scale in _UNITS.items():
        if re.search(pattern, value):
            return scale
    candidates = (JITTER, DELAY) if value.endswith("s") else (PACE, JITTER, DELAY)
    fitting = [scale for scale in candidates if scale.vary in varied]
    return fitting[0] if len(fitting) == 1 else None

"""The scales along which a margin is searched, and the levels that --require can ask for."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from linesim.errors import LinesimError
from linesim.line.conditions import Line, parse_setting
from linesim.record.margin import Varied


@dataclass(frozen=True)
class Scale:
    """The levels of one impairment."""

    vary: Varied
    field: str
    levels: tuple[float | None, ...]
    """They run from the cleanest to the worst."""

    @property
    def setting(self) -> str:
        return self.vary.replace("-", "_")

    def line_at(self, base: Line, step: int) -> Line:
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


def in_words(vary: Varied, level: float | None) -> str:
    if level is None:
        return "no noise"
    return f"{level:g} dB" if vary == "background-noise" else f"{level * 100:g}% loss"


NOISE = Scale("background-noise", "snr_db", (None, *range(30, -7, -1)))
LOSS = Scale("packet-loss", "packet_loss", tuple(percent / 100 for percent in range(41)))
SCALES: dict[str, Scale] = {scale.vary: scale for scale in (NOISE, LOSS)}


def requirements(texts: Sequence[str]) -> dict[Varied, float]:
    """Parse requirements such as `12dB,5%`, or `background-noise=12`."""
    required = {}
    for text in (part.strip() for each in texts for part in each.split(",")):
        name, _, value = text.lower().replace("_", "-").rpartition("=")
        unit = NOISE.vary if value.endswith("db") else LOSS.vary if re.search(r"%( loss)?$", value) else None
        scale = {"noise": NOISE, "snr-db": NOISE, "loss": LOSS, **SCALES}.get(name.strip() or unit or "")
        if scale is None:
            raise LinesimError(
                f"--require {text[:40]}: give the noise in dB or the loss in percent: 12dB,5%."
            )
        try:
            level = parse_setting(scale.setting, value.removesuffix(" loss").strip())
        except ValueError as error:
            raise LinesimError(f"--require {text[:40]}: {error}") from None
        if level is None or scale.vary in required:
            raise LinesimError(f"--require {text[:40]}: give one level of {scale.vary}.")
        scale.place_of(level)
        required[scale.vary] = level
    return required

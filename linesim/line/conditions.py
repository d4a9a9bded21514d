"""What a line is asked to do.

Lines that have names. The mobile figures follow published LTE traces.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from linesim.errors import LinesimError, suggest_name
from linesim.line.acoustics import HANDSET_GAIN_DB, NOISE_KINDS
from linesim.line.codecs import CODECS
from linesim.userfiles.loaders import resolve_path
from linesim.userfiles.validation import parse_milliseconds, parse_quantity, parse_share

_JITTERS_OF_DELAY = 3
_NEEDS = {
    "noise": "background_noise",
    "echo_delay": "echo",
    "loss_burst": "packet_loss",
    "outage_every": "outage",
}


@dataclass(frozen=True, kw_only=True)
class Line:
    """The conditions of a line. The defaults are a clean one. A bad value raises `LinesimError`."""

    snr_db: float | None = None
    """How far the noise lies under the caller's active speech level. None for no noise."""
    noise: str = "television"
    """A kind, or the path of a recording."""
    handset: str = "normal"
    echo_db: float | None = None
    """How far down the agent's own voice comes back to it. None for no echo."""
    echo_delay_ms: float = 150.0
    codec: str | None = None
    """None for the transport's usual one."""
    packet_loss: float = 0.0
    loss_burst: float | None = None
    """The mean number of packets lost in a row. None for independent losses."""
    jitter_ms: float = 0.0
    """The standard deviation of the delay."""
    delay_ms: float = 0.0
    outage_ms: float = 0.0
    """How long the line goes dead at a time."""
    outage_every_ms: float = 10_000.0
    """The mean time from the end of one outage to the next."""
    name: str | None = None

    def __post_init__(self) -> None:
        for field, parse in _PARSERS.items():
            try:
                object.__setattr__(self, field, parse(getattr(self, field)))
            except ValueError as error:
                raise LinesimError(f"{field}: {error}") from None
        if self.loss_burst is not None and self.packet_loss > self.loss_burst / (self.loss_burst + 1):
            raise LinesimError(
                f"Bursts of {self.loss_burst:g} cannot lose {self.packet_loss:.0%} of packets. Make them longer."
            )

    @property
    def mean_delay_ms(self) -> float:
        """Jitter needs room: no packet can leave before it was made."""
        return max(self.delay_ms, _JITTERS_OF_DELAY * self.jitter_ms)

    @property
    def label(self) -> str:
        return self.name or self.describe()

    @property
    def is_unnamed_and_clean(self) -> bool:
        """As when nobody asked for any line."""
        return self == Line()

    def in_words(self) -> str:
        return self.describe() if self.name in (None, self.describe()) else f"{self.name}: {self.describe()}"

    def changed(self, **fields: Any) -> "Line":
        return replace(self, **fields)

    def describe(self) -> str:
        return ", ".join(
            [*(self._sound() + self._network() or ["clean"]), *([self.codec] if self.codec else [])]
        )

    def _sound(self) -> list[str]:
        parts = []
        if self.snr_db is not None:
            side = "under" if self.snr_db >= 0 else "over"
            parts.append(f"{Path(self.noise).name} {abs(self.snr_db):g} dB {side} the caller")
        if self.handset != "normal":
            parts.append(f"a {self.handset} handset")
        if self.echo_db is not None:
            parts.append(f"echo {self.echo_db:g} dB down after {self.echo_delay_ms:g} ms")
        return parts

    def _network(self) -> list[str]:
        parts = []
        if self.packet_loss:
            bursts = f" in bursts of {self.loss_burst:g}" if self.loss_burst else ""
            parts.append(f"{self.packet_loss * 100:g}% of packets lost{bursts}")
        if self.jitter_ms:
            parts.append(f"{self.jitter_ms:g} ms of jitter")
        if self.mean_delay_ms:
            raised = " (raised to three times the jitter)" if self.mean_delay_ms > self.delay_ms else ""
            parts.append(f"{self.mean_delay_ms:g} ms of delay{raised}")
        if self.outage_ms:
            parts.append(f"an outage of {self.outage_ms:g} ms about every {self.outage_every_ms / 1000:g} s")
        return parts


def _is_off(value: Any) -> bool:
    return value is None or value is False or str(value).strip().lower() == "off"


def _within(least: float, most: float, unit: str, number: float) -> float:
    if not least <= number <= most:
        raise ValueError(f"it lies between {least:g} and {most:g} {unit}.")
    return number


def _decibels(least: float, example: str, value: Any) -> float | None:
    return (
        None
        if _is_off(value)
        else _within(least, 80, "dB, or is off", parse_quantity(value, "db", example)[0])
    )


def _time(least: float, most: float, value: Any) -> float:
    return _within(least, most, "ms", parse_milliseconds(value))


def _burst(value: Any) -> float | None:
    return (
        None
        if _is_off(value)
        else _within(1, 500, "packets", parse_quantity(value, "packets?", "3 (packets)")[0])
    )


def _one_of(choices: Any, what: str, value: Any) -> str:
    name = str(value).strip().lower()
    if name not in choices:
        raise ValueError(f'there is no {what} "{value}". {suggest_name(name, choices)}')
    return name


_PARSERS: dict[str, Callable[[Any], Any]] = {
    "snr_db": partial(_decibels, -20, "12 (dB under the caller's voice: higher is cleaner), or off"),
    "noise": str,
    "handset": partial(_one_of, HANDSET_GAIN_DB, "handset"),
    "echo_db": partial(_decibels, 0, "20 (dB down), or off"),
    "echo_delay_ms": partial(_time, 60, 1000),
    "codec": lambda value: None if value is None else _one_of(CODECS, "codec", value),
    "packet_loss": parse_share,
    "loss_burst": _burst,
    "jitter_ms": partial(_time, 0, 500),
    "delay_ms": partial(_time, 0, 2000),
    "outage_ms": partial(_time, 0, 60_000),
    "outage_every_ms": partial(_time, 100, 3_600_000),
}
"""For each field of `Line`. They take values as people type them, and raise `ValueError` with the cure."""

LINE_SETTINGS = {
    "background_noise": "snr_db",
    **{field.removesuffix("_ms").removesuffix("_db"): field for field in _PARSERS if field != "snr_db"},
}
"""The field that each flag, and each key of a line in linesim.toml, sets."""


def missing_prerequisite(name: str, line: Line) -> str | None:
    """For a setting that does nothing on this line, the one that it needs."""
    needed = _NEEDS.get(name)
    return (
        needed
        if needed and getattr(line, LINE_SETTINGS[needed]) == getattr(Line(), LINE_SETTINGS[needed])
        else None
    )


def parse_setting(name: str, value: Any, folder: Path = Path()) -> Any:
    """A recording's path is relative to `folder`."""
    if name != "noise":
        return _PARSERS[LINE_SETTINGS[name]](value)
    if (text := str(value)).lower() in NOISE_KINDS:
        return text.lower()
    path = resolve_path(text, folder)
    if not path.is_file():
        raise ValueError(
            f'"{text}" is neither a recording that exists nor a kind. {suggest_name(text, NOISE_KINDS)}'
        )
    return str(path.absolute())


PRESETS = {
    line.label: line
    for line in (
        Line(name="clean"),
        Line(name="landline", snr_db=40, noise="white", codec="pcmu"),
        Line(
            name="mobile",
            snr_db=25,
            noise="street",
            codec="gsm",
            packet_loss=0.01,
            loss_burst=2,
            jitter_ms=3,
            delay_ms=80,
        ),
        Line(
            name="bad-mobile",
            snr_db=15,
            noise="street",
            codec="gsm",
            packet_loss=0.062,
            loss_burst=3,
            jitter_ms=30,
            delay_ms=150,
        ),
        Line(name="speakerphone", snr_db=20, noise="kitchen", handset="speakerphone", echo_db=25),
        Line(
            name="car",
            snr_db=12,
            noise="car",
            handset="speakerphone",
            codec="gsm",
            packet_loss=0.02,
            loss_burst=2,
            jitter_ms=10,
            delay_ms=100,
        ),
        Line(name="cafe", snr_db=10, noise="babble", packet_loss=0.01, loss_burst=2),
        Line(
            name="bad-wifi",
            codec="opus",
            packet_loss=0.05,
            loss_burst=4,
            jitter_ms=40,
            outage_ms=400,
            outage_every_ms=15_000,
        ),
    )
}

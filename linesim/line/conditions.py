"""The conditions of a line, the parsers of their values, and the named presets."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from linesim.errors import LinesimError, suggest_name
from linesim.line.acoustics import HANDSET_GAIN_DB, NOISE_KINDS
from linesim.line.codecs import CODECS
from linesim.userfiles.loaders import resolve_path
from linesim.userfiles.validation import parse_milliseconds, parse_quantity, parse_share

if TYPE_CHECKING:
    from linesim.line.capture import CapturedStream

_MIN_DELAY_IN_JITTERS = 3
_PREREQUISITES = {
    "noise": "background_noise",
    "echo_delay": "echo",
    "loss_burst": "packet_loss",
    "outage_every": "outage",
    "capture_stream": "capture",
    "capture_start": "capture",
}
_CAPTURE_SUFFIXES = (".pcap", ".pcapng", ".cap")


@dataclass(frozen=True, kw_only=True)
class Line:
    """The conditions of a simulated connection. The defaults are a clean line. A bad value raises `LinesimError`."""

    # The noise is this far under the caller's active speech level. None is no noise.
    snr_db: float | None = None
    noise: str = "television"  # This is the name of a built-in noise, or the path of a recording.
    handset: str = "normal"
    echo_db: float | None = None  # The agent's own voice returns to it this much quieter. None is no echo.
    echo_delay_ms: float = 150.0
    codec: str | None = None  # None selects the transport's usual codec.
    packet_loss: float = 0.0
    # This is the mean number of packets lost in a row. None is independent losses.
    loss_burst: float | None = None
    jitter_ms: float = 0.0  # This is the standard deviation of the delay.
    delay_ms: float = 0.0
    outage_ms: float = 0.0  # The line goes dead for this long at a time.
    outage_every_ms: float = 10_000.0  # This is the mean time from the end of one outage to the next.
    capture: str | None = (
        None  # This is the path of a pcap or pcapng file, whose loss and jitter are replayed.
    )
    capture_stream: int | None = None  # None selects the capture's worst stream.
    capture_start_ms: float = 0.0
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
        """Return the delay, raised to make room for jitter, since no packet can leave before it is made."""
        return max(self.delay_ms, _MIN_DELAY_IN_JITTERS * self.jitter_ms)

    @property
    def label(self) -> str:
        return self.name or self.describe()

    @property
    def is_unnamed_and_clean(self) -> bool:
        """Return whether this is the line that a call gets when none is asked for."""
        return self == Line()

    def in_words(self) -> str:
        """Return the name and the conditions. This reads the capture, if the line has one."""
        words = self.describe()
        if self.name not in (None, words) and not is_capture(str(self.name)):
            words = f"{self.name}: {words}"
        if (stream := self.captured_stream()) is not None:
            words += f". Stream {stream.number} goes to {stream.flow.destination}, with {stream.describe()}"
        return words

    def captured_stream(self) -> "CapturedStream | None":
        if self.capture is None:
            return None
        from linesim.line.capture import choose_stream

        return choose_stream(Path(self.capture), self.capture_stream, self.capture_start_ms)

    def changed(self, **fields: Any) -> "Line":
        return replace(self, **fields)

    def describe(self) -> str:
        parts = self._describe_sound() + self._describe_network() or ["clean"]
        return ", ".join([*parts, self.codec] if self.codec else parts)

    def _describe_sound(self) -> list[str]:
        parts = []
        if self.snr_db is not None:
            side = "under" if self.snr_db >= 0 else "over"
            parts.append(f"{Path(self.noise).name} {abs(self.snr_db):g} dB {side} the caller")
        if self.handset != "normal":
            parts.append(f"a {self.handset} handset")
        if self.echo_db is not None:
            parts.append(f"echo {self.echo_db:g} dB down after {self.echo_delay_ms:g} ms")
        return parts

    def _describe_network(self) -> list[str]:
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
        if self.capture is not None:
            stream = f"stream {self.capture_stream} of " if self.capture_stream else ""
            start = f" from {self.capture_start_ms / 1000:g} s on" if self.capture_start_ms else ""
            parts.append(f"the loss and jitter of {stream}{Path(self.capture).name}{start}")
        return parts


def is_capture(name: str) -> bool:
    """Return whether a line's name is the path of a capture."""
    return name.strip().lower().endswith(_CAPTURE_SUFFIXES)


def _is_off(value: Any) -> bool:
    return value is None or value is False or str(value).strip().lower() == "off"


def _within(minimum: float, maximum: float, unit: str, number: float) -> float:
    if not minimum <= number <= maximum:
        raise ValueError(f"it must be between {minimum:g} and {maximum:g} {unit}.")
    return number


def _decibels(minimum: float, example: str, value: Any) -> float | None:
    if _is_off(value):
        return None
    return _within(minimum, 80, "dB, or is off", parse_quantity(value, "db", example)[0])


def _time(minimum: float, maximum: float, value: Any) -> float:
    return _within(minimum, maximum, "ms", parse_milliseconds(value))


def _burst(value: Any) -> float | None:
    if _is_off(value):
        return None
    return _within(1, 500, "packets", parse_quantity(value, "packets?", "3 (packets)")[0])


def _stream_number(value: Any) -> int | None:
    if value is None:
        return None
    if not re.fullmatch(r"[1-9][0-9]{0,4}", str(value).strip()):
        raise ValueError("it must be a stream's number, such as 2. `linesim line FILE` lists them.")
    return int(value)


def _one_of(choices: Any, what: str, value: Any) -> str:
    name = str(value).strip().lower()
    if name not in choices:
        raise ValueError(f'there is no {what} "{value}". {suggest_name(name, choices)}')
    return name


# Each field of `Line` has a parser, which takes a value as people type it. Its `ValueError` gives the fix.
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
    "capture": lambda value: None if value is None else str(value),
    "capture_stream": _stream_number,
    "capture_start_ms": partial(_time, 0, 3_600_000),
}

# This maps each flag, and each key of a line in linesim.toml, to the field that it sets.
LINE_SETTINGS = {
    "background_noise": "snr_db",
    **{field.removesuffix("_ms").removesuffix("_db"): field for field in _PARSERS if field != "snr_db"},
}


def missing_prerequisite(name: str, line: Line) -> str | None:
    """Return the setting that `name` needs in order to have any effect, if this line lacks it."""
    needed = _PREREQUISITES.get(name)
    field = LINE_SETTINGS[needed] if needed else None
    return needed if field and getattr(line, field) == getattr(Line(), field) else None


def parse_setting(name: str, value: Any, folder: Path = Path()) -> Any:
    """Parse the value of one setting. The path of a noise recording or a capture is relative to `folder`."""
    if name == "capture":
        if not (path := resolve_path(str(value), folder)).is_file():
            raise ValueError(f"there is no capture at {path}. Give the path of a pcap or pcapng file.")
        return str(path.absolute())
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


# The figures of the mobile lines follow published LTE traces.
_MOBILE = Line(
    snr_db=25, noise="street", codec="gsm", packet_loss=0.01, loss_burst=2, jitter_ms=3, delay_ms=80
)
_WIFI_OUTAGES = Line(codec="opus", outage_ms=400, outage_every_ms=15_000)
_PRESET_CONDITIONS = {
    "clean": Line(),
    "landline": Line(snr_db=40, noise="white", codec="pcmu"),
    "mobile": _MOBILE,
    "bad-mobile": _MOBILE.changed(snr_db=15, packet_loss=0.062, loss_burst=3, jitter_ms=30, delay_ms=150),
    "speakerphone": Line(snr_db=20, noise="kitchen", handset="speakerphone", echo_db=25),
    "car": _MOBILE.changed(
        snr_db=12, noise="car", handset="speakerphone", packet_loss=0.02, jitter_ms=10, delay_ms=100
    ),
    "cafe": Line(snr_db=10, noise="babble", packet_loss=0.01, loss_burst=2),
    "bad-wifi": _WIFI_OUTAGES.changed(packet_loss=0.05, loss_burst=4, jitter_ms=40),
}
PRESETS = {name: line.changed(name=name) for name, line in _PRESET_CONDITIONS.items()}

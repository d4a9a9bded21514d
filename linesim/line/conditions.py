"""What a line is asked to do."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from linesim.errors import LinesimError, nearest
from linesim.line.codecs import CODECS
from linesim.line.noise import KINDS
from linesim.userfiles.values import quantity, share

SNR_RANGE_DB = (-20, 80)


@dataclass(frozen=True, kw_only=True)
class Line:
    snr_db: float | None = None
    """How far the noise lies under the caller's active speech level. None for no noise."""
    noise: str = "television"
    """A kind, or the path of a recording."""
    packet_loss: float = 0.0
    codec: str | None = None
    """None for the transport's usual one."""

    def __post_init__(self) -> None:
        for name, parse in (("snr_db", parse_snr), ("packet_loss", share), ("codec", parse_codec)):
            try:
                object.__setattr__(self, name, parse(getattr(self, name)))
            except ValueError as error:
                raise LinesimError(f"{name}: {error}") from None

    def describe(self) -> str:
        parts = []
        if self.snr_db is not None:
            side = "under" if self.snr_db >= 0 else "over"
            parts.append(f"{Path(self.noise).name} {abs(self.snr_db):g} dB {side} the caller")
        if self.packet_loss:
            parts.append(f"{self.packet_loss * 100:g}% of packets lost")
        return ", ".join([*(parts or ["clean"]), *([self.codec] if self.codec else [])])


def parse_snr(value: Any) -> float | None:
    if value is None or value is False or str(value).strip().lower() == "off":
        return None
    snr_db, _ = quantity(value, "db", "12 (dB under the caller's voice: higher is cleaner), or off")
    if not SNR_RANGE_DB[0] <= snr_db <= SNR_RANGE_DB[1]:
        raise ValueError(
            "it lies between {} and {} dB under the caller's voice, or is off.".format(*SNR_RANGE_DB)
        )
    return snr_db


def parse_codec(value: Any) -> str | None:
    name = None if value is None else str(value).strip().lower()
    if name is not None and name not in CODECS:
        raise ValueError(f'there is no codec "{value}". {nearest(name, CODECS)}')
    return name


def parse_noise(value: str, folder: Path = Path()) -> str:
    """A kind, or a recording's path, which is relative to `folder`."""
    if value.lower() in KINDS:
        return value.lower()
    path = folder / Path(value.replace("\\", "/")).expanduser()
    if not path.is_file():
        raise ValueError(f'"{value}" is neither a recording that exists nor a kind. {nearest(value, KINDS)}')
    return str(path.absolute())

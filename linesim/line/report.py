"""What a line was asked to do, beside what it did. What was not measured is None."""

from dataclasses import asdict
from pathlib import Path

from pydantic import BaseModel

from linesim.line.conditions import Line


class Asked(BaseModel):
    name: str | None = None
    snr_db: float | None = None
    noise: str | None = None
    handset: str = "normal"
    echo_db: float | None = None
    echo_delay_ms: float | None = None
    codec: str | None = None
    packet_loss: float = 0.0
    loss_burst: float | None = None
    jitter_ms: float = 0.0
    delay_ms: float = 0.0
    outage_ms: float = 0.0
    outage_every_ms: float | None = None

    @classmethod
    def of(cls, line: Line) -> "Asked":
        in_use = {
            "noise": None if line.snr_db is None else Path(line.noise).name,
            "echo_delay_ms": None if line.echo_db is None else line.echo_delay_ms,
            "outage_every_ms": line.outage_every_ms if line.outage_ms else None,
        }
        return cls.model_validate(asdict(line) | in_use)


class Delivered(BaseModel):
    snr_db: float | None = None
    codec: str | None = None
    leg_before: str | None = None
    """The codec of a leg before the wire: one that the wire cannot carry, or where losses fell before TCP."""
    concealed: bool = False
    """Whether the recording has the losses concealed, rather than as holes."""
    packets: int | None = None
    packets_lost: int | None = None
    packet_loss: float | None = None
    bursts: int | None = None
    loss_burst: float | None = None
    longest_burst: int | None = None
    packets_late: int | None = None
    """Dropped by our own jitter buffer, before a WebSocket or a file. They are not among the lost."""
    packets_reordered: int | None = None
    jitter_ms: float | None = None
    delay_ms: float | None = None
    mos: float | None = None
    far_end_lost: int | None = None
    """What the agent's own RTCP last reported."""
    send_late_p99_ms: float | None = None


class LineRecord(BaseModel):
    label: str = "clean"
    asked: Asked = Asked()
    delivered: Delivered = Delivered()

    @classmethod
    def of(cls, line: Line) -> "LineRecord":
        return cls(label=line.label, asked=Asked.of(line))

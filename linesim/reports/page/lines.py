"""What each line was asked to do, beside what it did, in words."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from linesim.line.report import Asked
from linesim.record.call import CallSummary
from linesim.reports.text import delivered


@dataclass(frozen=True)
class LineInWords:
    label: str
    calls: int
    asked: str
    delivered: str


def lines_of(calls: Sequence[CallSummary]) -> list[LineInWords]:
    groups: dict[tuple[str, str], list[CallSummary]] = defaultdict(list)
    for call in calls:
        if call.mode == "spoken":
            groups[call.line.label, _asked(call.line.asked)].append(call)
    return [LineInWords(label, len(own), asked, _delivered(own)) for (label, asked), own in groups.items()]


def _delivered(calls: Sequence[CallSummary]) -> str:
    carried = [call.line.delivered for call in calls if call.line.delivered.packets]
    return delivered(carried) if carried else "nothing: no packet was sent"


def _asked(line: Asked) -> str:
    parts = [] if line.snr_db is None else [f"{line.noise or 'noise'} {line.snr_db:g} dB under the caller"]
    if line.packet_loss:
        bursts = f" in bursts of {line.loss_burst:g}" if line.loss_burst else ""
        parts.append(f"{line.packet_loss * 100:g}% loss{bursts}")
    parts += [
        f"{ms:g} ms of {name}" for name, ms in (("jitter", line.jitter_ms), ("delay", line.delay_ms)) if ms
    ]
    if line.outage_ms:
        parts.append(f"an outage of {line.outage_ms:g} ms every {(line.outage_every_ms or 0) / 1000:g} s")
    if line.echo_db is not None:
        parts.append(f"an echo {line.echo_db:g} dB down, after {line.echo_delay_ms or 0:g} ms")
    parts += [f"{line.handset} handset"] * (line.handset != "normal") + [line.codec or ""]
    return ", ".join(filter(None, parts)) or "no impairment"

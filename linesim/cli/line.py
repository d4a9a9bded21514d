"""The `linesim line` command."""

import json as json_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from linesim.line.capture import CapturedStream

_WORST_STRETCH_MS = 30_000


def line(
    name: Annotated[
        str, typer.Argument(metavar="FILE|NAME", help="A pcap or pcapng file, or a line's name.")
    ],
    json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
) -> None:
    """Describe the RTP streams of a capture, or a named line."""
    from linesim.config.project import Project
    from linesim.line.capture import choose_stream, read_streams
    from linesim.line.measurement import RequestedLine
    from linesim.reports.text import one_line

    chosen = Project.find().line(name)
    if chosen.capture is None:
        print(RequestedLine.of(chosen).model_dump_json(indent=2) if json else one_line(chosen.in_words()))
        return
    path = Path(chosen.capture)
    replayed = choose_stream(path, chosen.capture_stream, chosen.capture_start_ms).number
    streams = [_figures(stream) for stream in read_streams(path)]
    if json:
        print(json_module.dumps({"replayed": replayed, "streams": streams}, indent=2))
        return
    print("\n\n".join(map(_in_words, streams)))
    others = " --capture-stream chooses another." if len(streams) > 1 else ""
    print(f"\n--line {one_line(name)} replays stream {replayed}.{others}")


def _figures(stream: "CapturedStream") -> dict[str, Any]:
    import numpy as np

    trace, bursts = stream.trace, stream.trace.bursts()
    window = round(_WORST_STRETCH_MS / stream.packet_ms)
    lost_so_far = np.cumsum(trace.lost)
    lost_from = lost_so_far[window:] - lost_so_far[:-window]
    return {
        "number": stream.number,
        **stream.flow._asdict(),
        "codec": stream.codec,
        "packet_ms": stream.packet_ms,
        "duration_ms": round(stream.duration_ms),
        "packets": len(trace.lost),
        "packets_lost": int(trace.lost.sum()),
        "bursts": len(bursts),
        "longest_burst": int(bursts.max(initial=0)),
        "worst_from_ms": round(int(lost_from.argmax()) * stream.packet_ms) if lost_from.any() else None,
        "packets_reordered": stream.reordered,
        "jitter_ms": round(trace.jitter_ms, 1),
        "delay_ms": round(trace.mean_delay_ms, 1),
        "worst_delay_ms": round(float(trace.delay_ms.max()), 1),
    }


def _in_words(figures: dict[str, Any]) -> str:
    from linesim.formatting import pluralise

    lost, packet_ms = figures["packets_lost"], figures["packet_ms"]
    losses = f"{lost:,} of {figures['packets']:,} ({lost / figures['packets']:.1%})"
    if lost:
        longest_ms = figures["longest_burst"] * packet_ms
        losses += f", in {pluralise(figures['bursts'], 'burst')} of up to {longest_ms:g} ms"
    if figures["worst_from_ms"] is not None:
        losses += f"; the worst {_WORST_STRETCH_MS // 1000} s begin at {figures['worst_from_ms'] // 1000} s"
    return "\n".join(
        [
            f"Stream {figures['number']}: {figures['source']} to {figures['destination']}, SSRC 0x{figures['ssrc']:08x}",
            f"  audio      {figures['codec']} in packets of {packet_ms:g} ms, for {figures['duration_ms'] / 1000:,.0f} s",
            f"  lost       {losses}",
            f"  jitter     {figures['jitter_ms']:g} ms",
            f"  delay      {figures['delay_ms']:g} ms over the quickest packet's, and {figures['worst_delay_ms']:g} ms at worst",
            f"  reordered  {figures['packets_reordered']:,}",
        ]
    )

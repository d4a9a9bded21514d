"""Speeds speech up or slows it down, keeping its pitch."""

import contextlib

import numpy as np

from linesim.audio.samples import Audio


def at_pace(audio: Audio, pace: float) -> Audio:
    """From half to twice as fast."""
    if pace == 1:
        return audio
    import av

    graph = av.filter.Graph()
    source = graph.add_abuffer(format="flt", sample_rate=audio.rate, layout="mono")
    graph.link_nodes(source, graph.add("atempo", str(pace)), graph.add("abuffersink")).configure()
    frame = av.AudioFrame.from_ndarray(
        np.pad(audio.samples, (0, audio.rate // 10))[np.newaxis], "flt", "mono"
    )
    frame.sample_rate = audio.rate
    graph.push(frame)
    graph.push(None)
    parts = []
    with contextlib.suppress(EOFError):
        while True:
            parts.append(graph.pull().to_ndarray()[0])
    return Audio(np.concatenate(parts, dtype=np.float32), audio.rate)

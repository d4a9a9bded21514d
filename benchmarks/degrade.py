"""Times `linesim degrade` with G.711, noise and 5% loss, on 10 minutes and on 2 hours of speech.

    python benchmarks/degrade.py

The time is the whole command's, with its start. It needs 1.1 GB in the temporary folder, and Linux.
"""

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

FLAGS = ("--codec", "pcmu", "--background-noise", "12", "--packet-loss", "5%")
INPUTS = (("wav", 8000), ("wav", 48_000), ("mp3", 44_100))
MINUTES = (10, 120)
SPEECH = Path(__file__).parents[1] / "linesim" / "line" / "noises" / "television.ogg"


def generate(path: Path, rate: int, minutes: int) -> None:
    """One minute is encoded, and its packets are written again and again."""
    import av
    import numpy as np

    from linesim.audio.files import read_audio
    from linesim.audio.samples import to_int16

    minute = to_int16(np.resize(read_audio(SPEECH, rate).samples, (1, 60 * rate)))
    frame = av.AudioFrame.from_ndarray(minute, "s16", "mono")
    frame.sample_rate = rate
    with av.open(path, "w") as file:
        stream = file.add_stream("mp3" if path.suffix == ".mp3" else "pcm_s16le", rate, layout="mono")
        packets, position = [*stream.encode(frame), *stream.encode(None)], 0
        for coded in packets * minutes:
            packet = av.Packet(bytes(coded))
            packet.stream, packet.time_base, packet.pts = stream, coded.time_base, position
            position += coded.duration
            file.mux(packet)


def measure(source: Path) -> tuple[float, float, float]:
    """Seconds on the wall, seconds of processor time, and peak memory in MB."""
    command = [sys.executable, "-m", "linesim", "degrade", source.name, "out.wav", *FLAGS]
    started = time.monotonic()
    with subprocess.Popen(command, cwd=source.parent, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"degrade failed on {source.name}.")
    return time.monotonic() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6


def main() -> None:
    print("input           minutes  seconds  x real time  by processor time  peak MB")
    for suffix, rate in INPUTS:
        for minutes in MINUTES:
            with tempfile.TemporaryDirectory() as folder:
                source = Path(folder, f"in.{suffix}")
                with ProcessPoolExecutor(1) as apart:  # a child's peak memory starts from its parent's
                    apart.submit(generate, source, rate, minutes).result()
                wall_s, busy_s, peak_mb = measure(source)
            speeds = f"{minutes * 60 / wall_s:12.0f} {minutes * 60 / busy_s:18.0f}"
            print(f"{suffix} {rate:6} Hz {minutes:9} {wall_s:8.1f} {speeds} {peak_mb:8.0f}", flush=True)


if __name__ == "__main__":
    main()

"""A recording made small enough for the page: Opus in WebM, the caller left and the agent right."""

import io
from pathlib import Path

import av
import soundfile

BITS_A_SECOND = 32_000

_RATE = 16_000
_BLOCK_S = 10
_OPTIONS = {"compression_level": "2", "application": "voip", "frame_duration": "60", "vbr": "constrained"}


def compressed(recording: Path) -> bytes | None:
    """None if it cannot be read."""
    made = io.BytesIO()
    try:
        with soundfile.SoundFile(recording) as file, av.open(made, "w", format="webm") as container:
            stream = container.add_stream("libopus", rate=_RATE, options=_OPTIONS)
            stream.codec_context.layout, stream.codec_context.bit_rate = "stereo", BITS_A_SECOND
            for number, block in enumerate(file.blocks(_BLOCK_S * file.samplerate, dtype="int16")):
                frame = av.AudioFrame.from_ndarray(block.reshape(1, -1), format="s16", layout="stereo")
                frame.sample_rate, frame.pts = file.samplerate, number * _BLOCK_S * file.samplerate
                container.mux(stream.encode(frame))
            container.mux(stream.encode(None))
    except (soundfile.SoundFileError, av.FFmpegError, OSError):
        return None
    return made.getvalue()

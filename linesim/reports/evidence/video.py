"""An MP4 of a call: its sound, and a playhead that moves over its timeline."""

import bisect
import math
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import soundfile
from numpy.typing import NDArray

from linesim.errors import LinesimError
from linesim.record.call import CallRecord
from linesim.reports.evidence.picture import CLOCK, HEIGHT, LANES, WIDTH, Picture
from linesim.reports.timeline import Timeline

# Those that browsers play, the most widely played first. Wheels of PyAV differ in what they have.
_ENCODERS = {
    "libx264": {"preset": "ultrafast", "crf": "24", "x264-params": "cabac=1:deblock=1"},
    "libopenh264": {"b": "600k"},
    "libvpx-vp9": {"deadline": "realtime", "cpu-used": "8", "crf": "34", "b": "0"},
}
_FRAMES_A_SECOND, _MOST_FRAMES = 10, 1800  # past that many, the playhead moves under a pixel in each
_KEY_EVERY_S = 15
_SOUND_RATE = 32_000
_PAN = np.array([[0.75, 0.25], [0.25, 0.75]], np.float32)  # so that one earpiece has both sides
_WHITE = 235

Planes = NDArray[np.uint8]


def write_video(path: Path, record: CallRecord, timeline: Timeline, recording: Path) -> None:
    encoder = _encoder()
    rate = min(max(_MOST_FRAMES * 1000 // max(timeline.duration_ms, 1), 1), _FRAMES_A_SECOND)
    try:
        with av.open(f"file:{path}", "w", "mp4", options={"movflags": "+faststart"}) as file:
            video = file.add_stream(encoder, rate, _ENCODERS[encoder] | {"g": str(rate * _KEY_EVERY_S)})
            assert isinstance(video, av.VideoStream)
            video.width, video.height, video.pix_fmt = WIDTH, HEIGHT, "yuv420p"
            # BT.601, by which frames are converted: players guess otherwise.
            video.codec_context.colorspace = 6
            audio = file.add_stream("aac", _SOUND_RATE, {"aac_coder": "fast", "b": "64k"}, layout="stereo")
            seconds = _seconds(recording)
            for number, frame in enumerate(_frames(Picture(record, timeline), timeline.duration_ms, rate)):
                frame.pts, frame.time_base = number, Fraction(1, rate)
                file.mux(video.encode(frame))
                if number % rate == 0 and (second := next(seconds, None)):
                    file.mux(audio.encode(second))
            for second in seconds:
                file.mux(audio.encode(second))
            file.mux(video.encode() + audio.encode())
    except av.FFmpegError as error:
        raise LinesimError(
            f"The video of {record.id} cannot be written to {path}: {error.strerror}."
        ) from None


def _encoder() -> str:
    for name in _ENCODERS:
        if name in av.codecs_available:
            return name
    raise LinesimError(
        f"No video can be made: this PyAV has none of the encoders {', '.join(_ENCODERS)}. "
        "Install its wheel, with `pip install --force-reinstall --only-binary av av`."
    )


def _seconds(recording: Path) -> Iterator[av.AudioFrame]:
    with soundfile.SoundFile(recording) as file:
        for number, block in enumerate(file.blocks(file.samplerate, dtype="float32")):
            frame = av.AudioFrame.from_ndarray((block @ _PAN).reshape(1, -1), "flt", "stereo")
            frame.sample_rate, frame.time_base = file.samplerate, Fraction(1, file.samplerate)
            frame.pts = number * file.samplerate
            yield frame


def _frames(picture: Picture, duration_ms: int, rate: int) -> Iterator[av.VideoFrame]:
    """The picture is drawn only when a caption changes. The playhead and the clock go straight into its luma."""
    shown, still = -1, np.empty(0, np.uint8)
    for number in range(max(math.ceil(duration_ms * rate / 1000), 1)):
        at_ms = number * 1000 // rate
        if (begun := bisect.bisect_right(picture.changes_ms, at_ms)) != shown:
            drawn = av.VideoFrame.from_ndarray(np.asarray(picture.at(at_ms)), "rgb24")
            shown, still = begun, drawn.to_ndarray(format="yuv420p").astype(np.uint8)
        planes, x = still.copy(), round(picture.x(at_ms))
        planes[LANES[0] : LANES[1], x - 1 : x + 1] = _WHITE
        for row in range(7):
            planes[LANES[0] - 1 - row, x - 1 - row : x + 1 + row] = _WHITE
        _lay(planes, np.asarray(picture.clock(at_ms)), *CLOCK)
        yield av.VideoFrame.from_ndarray(planes, "yuv420p")


def _lay(planes: Planes, ink: Planes, left: int, top: int) -> None:
    under = planes[top : top + ink.shape[0], left : left + ink.shape[1]]
    under[:] = under + (_WHITE - under.astype(np.int32)) * ink // 255

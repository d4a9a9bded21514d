"""An MP4 of a call: its sound, and a playhead that moves over its timeline.

What the video shows: the call's timeline, and under it what was last said and heard.

Text in the video's picture.
"""

import bisect
import contextlib
import math
import os
import unicodedata
from collections.abc import Collection, Iterator
from fractions import Fraction
from functools import cache
from pathlib import Path

import av
import numpy as np
import soundfile
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from linesim.errors import LinesimError
from linesim.record.call import CallRecord, Turn
from linesim.reports.text import (
    check_title,
    describe_delivered,
    one_line,
    pluralise,
    problem_checks,
    verdict_text,
)
from linesim.reports.timeline import Timeline
from linesim.reports.word_diff import differing_words

Font = ImageFont.FreeTypeFont | ImageFont.ImageFont

_FONTS = ("DejaVuSans.ttf", "NotoSans-Regular.ttf", "Arial Unicode.ttf", "LiberationSans-Regular.ttf")
_MOST_CHARACTERS = 600

WIDTH, HEIGHT = 1280, 720
LANES = 136, 392
"""From top to bottom."""
CLOCK = 1060, 68

_INK, _QUIET, _FAINT, _GROUND, _RAISED = "#e6eaf2", "#98a2b3", "#566179", "#11151c", "#1a212d"
_RED, _AMBER = "#ff6b7a", "#f2c261"
_VERDICTS = {"held": "#5fd38d", "broken": _RED, "not_judged": _AMBER, "skipped": _QUIET}
_SIDES = {"caller": (136, "#5fb8ff", "#1b3149"), "agent": (282, "#c69bff", "#322a4d")}
"""Each lane's top, its colour, and that of its turns."""
_MARGIN, _LEFT, _RIGHT, _LANE, _LOST = 32, 130, 1248, 110, 252
_TICKS_S = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600)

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


@cache
def font(size: int) -> Font:
    """Pillow's own has little but ASCII, so the system's come first."""
    if own := os.environ.get("LINESIM_FONT"):
        try:
            return ImageFont.truetype(own, size)
        except OSError:
            raise LinesimError(
                f"LINESIM_FONT is {own}, which is no font. Name a .ttf or .otf file."
            ) from None
    for name in _FONTS:
        with contextlib.suppress(OSError):
            return ImageFont.truetype(name, size)
    return ImageFont.load_default(size)


def _drawable(text: str) -> str:
    """A letter without its accent reads better than the box that Pillow's own font has for it."""
    text = one_line(text[:_MOST_CHARACTERS])
    if isinstance(getattr(font(16), "path", None), str | bytes):
        return text
    return "".join(each for each in unicodedata.normalize("NFD", text) if not unicodedata.combining(each))


def fitted(text: str, size: int, width: float) -> str:
    text = _drawable(text)
    while (length := font(size).getlength(text)) > width and len(text) > 3:
        text = text[: max(min(int(len(text) * width / length), len(text) - 1) - 3, 0)] + "..."
    return text


def paragraph(
    draw: ImageDraw.ImageDraw,
    box: tuple[int, int, int, int],
    text: str,
    colour: str,
    marked: Collection[int] = (),
    mark: str = "",
) -> None:
    """As large as fits the box, and cut if nothing does. The `marked` words are underlined, in `mark`."""
    left, top, width, height = box
    for size in (24, 20, 16):
        pitch = size * 5 // 4
        placed = _placed(_drawable(text).split(), size, width)
        if not placed or (placed[-1][2] + 1) * pitch <= height:
            break
    shown = [each for each in placed if (each[2] + 1) * pitch <= height]
    if len(shown) < len(placed) or len(text) > _MOST_CHARACTERS:
        shown[-1:] = [("...", *each[1:]) for each in shown[-1:]]
    for word, x, row, number in shown:
        at = left + x, top + row * pitch + size
        draw.text(at, word, mark if number in marked else colour, font(size), "ls")
        if number in marked:
            draw.line([at[0], at[1] + 4, at[0] + font(size).getlength(word), at[1] + 4], mark, 2)


def _placed(words: list[str], size: int, width: int) -> list[tuple[str, float, int, int]]:
    """Each word with its offset, row and number. One that is wider than a row, as Chinese is, goes in pieces."""
    placed, x, row, most = [], 0.0, 0, width // size
    pieces = ((n, word[at : at + most]) for n, word in enumerate(words) for at in range(0, len(word), most))
    for number, piece in pieces:
        length = font(size).getlength(piece)
        if x and x + length > width:
            x, row = 0, row + 1
        placed.append((piece, x, row, number))
        x += length + font(size).getlength(" ")
    return placed


class FrameRenderer:
    def __init__(self, record: CallRecord, timeline: Timeline) -> None:
        self._record, self._timeline = record, timeline
        self._turns = sorted(timeline.turns, key=lambda turn: turn.start_ms)
        self.changes_ms = [turn.start_ms for turn in self._turns]
        self._still = Image.new("RGB", (WIDTH, HEIGHT), _GROUND)
        self._draw = ImageDraw.Draw(self._still)
        self._head()
        self._lane("caller")
        self._lane("agent")
        self._damage()
        self._axis()
        self._foot()

    def x(self, at_ms: float) -> float:
        return _LEFT + (_RIGHT - _LEFT) * min(max(at_ms / max(self._timeline.duration_ms, 1), 0), 1)

    def at(self, at_ms: int) -> Image.Image:
        image = self._still.copy()
        draw, begun = ImageDraw.Draw(image), [turn for turn in self._turns if turn.start_ms <= at_ms]
        said = next((turn for turn in reversed(begun) if turn.speaker == "caller"), None)
        reply = next((turn for turn in reversed(begun) if turn.speaker == "agent"), None)
        if said is not None:
            self._said(draw, said)
        if reply is not None and (reply is begun[-1] or (said is not None and reply.end_ms > said.start_ms)):
            words = "(not transcribed)" if reply.text is None else reply.text or "(no words were made out)"
            paragraph(draw, (190, 592, _RIGHT - 206, 62), words, _INK)
        return image

    def clock(self, at_ms: int) -> Image.Image:
        image = Image.new("L", (_RIGHT - CLOCK[0], 30))
        text = f"{_clock(at_ms // 1000)} / {_clock(self._timeline.duration_ms // 1000)}"
        ImageDraw.Draw(image).text((image.width, 22), text, 255, font(22), "rs")
        return image

    def _said(self, draw: ImageDraw.ImageDraw, turn: Turn) -> None:
        said, heard = one_line(turn.text or ""), one_line(turn.heard or "")
        missed, added = differing_words(said, heard) if turn.heard is not None else ((), ())
        kind = "" if turn.kind in ("say", None) else f" ({turn.kind}{', cut short' * turn.cut_short})"
        paragraph(draw, (190, 456, _RIGHT - 206, 62), said + kind, _INK, missed, _AMBER)
        if heard:
            paragraph(draw, (190, 524, _RIGHT - 206, 62), heard, _INK, added, _RED)
        elif turn.is_speech:
            absent = (
                "(not known: there is no log)"
                if self._record.log is None
                else "(its log has no words for this)"
            )
            paragraph(draw, (190, 524, _RIGHT - 206, 62), absent, _QUIET)

    def _text(self, x: float, y: float, text: str, colour: str, size: int, anchor: str = "ls") -> None:
        self._draw.text((x, y), text, colour, font(size), anchor)

    def _head(self) -> None:
        record, verdict = self._record, verdict_text(self._record.verdict).upper()
        left = _RIGHT - font(20).getlength(verdict) - 32
        self._draw.rounded_rectangle([left, 22, _RIGHT, 58], 8, _VERDICTS[record.verdict])
        self._text(left + 16, 47, verdict, _GROUND, 20)
        self._text(_MARGIN, 50, fitted(record.name, 30, left - 60), _INK, 30)
        about = (
            f"{record.agent} over {record.transport}, {record.started:%Y-%m-%d %H:%M:%S %Z}, call {record.id}"
        )
        line = (
            describe_delivered([record.line.delivered])
            if record.line.delivered.packets
            else record.line.label
        )
        for y, text in ((80, about), (104, f"Line: {line}")):
            self._text(_MARGIN, y, fitted(text, 16, CLOCK[0] - _MARGIN), _QUIET, 16)

    def _lane(self, side: str) -> None:
        top, colour, tint = _SIDES[side]
        turns, middle = [turn for turn in self._turns if turn.speaker == side], top + 64
        self._draw.rectangle([_LEFT, top, _RIGHT, top + _LANE], _RAISED)
        self._text(_MARGIN, middle, side, colour, 18, "lm")
        spans = [(self.x(turn.start_ms), self.x(max(turn.end_ms, turn.start_ms))) for turn in turns]
        for left, right in spans:
            self._draw.rectangle([left, top, right, top + _LANE], tint)
        for turn, (left, _), (limit, _) in zip(turns, spans, [*spans[1:], (_RIGHT, 0)], strict=False):
            if limit - left > 40:
                self._text(left + 5, top + 16, fitted(_label(turn), 13, limit - left - 8), colour, 13)
        peaks = getattr(self._timeline.peaks, side, None) or [0.0]
        levels = np.interp(np.linspace(0, len(peaks) - 1, _RIGHT - _LEFT), np.arange(len(peaks)), peaks)
        for x, height in enumerate(42 * np.minimum(levels / 0.6, 1) ** 0.7, _LEFT):
            speaks = any(left <= x <= right for left, right in spans)
            self._draw.line(
                [x, middle - round(height), x, middle + round(height)], colour if speaks else _FAINT
            )

    def _damage(self) -> None:
        self._text(_MARGIN, _LOST + 8, "lost", _RED if self._timeline.lost else _FAINT, 15, "lm")
        for x, share in enumerate(self._lost_shares(), _LEFT):
            if share > 0.001:  # by height, or a little loss would fill the row of a long call
                self._draw.line([x, _LOST + 15 - round(15 * share**0.7), x, _LOST + 16], _RED)
        if self._timeline.overlaps:
            self._text(_MARGIN, _LOST + 25, "overlap", _AMBER, 15, "lm")
        for start_ms, end_ms in self._timeline.overlaps:
            self._draw.rectangle([self.x(start_ms), _LOST + 21, self.x(end_ms), _LOST + 27], _AMBER)

    def _lost_shares(self) -> list[float]:
        """Of the time that each column stands for."""
        shares = [0.0] * (_RIGHT - _LEFT + 1)
        for stretch in self._timeline.lost:
            left, right = (self.x(at_ms) - _LEFT for at_ms in stretch)
            for column in range(int(left), int(right) + 1):
                shares[column] += min(right, column + 1) - max(left, column)
        return shares

    def _axis(self) -> None:
        length_s = self._timeline.duration_ms // 1000
        for second in range(
            0, length_s + 1, next((each for each in _TICKS_S if length_s / each <= 14), 7200)
        ):
            x = self.x(second * 1000)
            self._draw.line([x, LANES[1], x, LANES[1] + 6], _FAINT)
            self._text(x, LANES[1] + 24, _clock(second), _QUIET, 14, "ms")

    def _foot(self) -> None:
        self._draw.rounded_rectangle([_MARGIN, 440, _RIGHT, 662], 10, _RAISED)
        for y, label, side in (
            (480, "caller said", "caller"),
            (548, "agent heard", ""),
            (616, "agent said", "agent"),
        ):
            self._text(_MARGIN + 18, y, label, _SIDES[side][1] if side else _QUIET, 18)
        found, held = (
            problem_checks(self._record),
            sum(check.verdict == "held" for check in self._record.checks),
        )
        text = f"{check_title(found[0])}: {found[0].reason}" if found else f"{pluralise(held, 'check')} held"
        more = f" (and {len(found) - 1} more)" * (len(found) > 1)
        self._text(_MARGIN, 697, fitted(text, 17, _RIGHT - 170) + more, _VERDICTS[self._record.verdict], 17)


def _label(turn: Turn) -> str:
    if turn.speaker == "caller":
        action = f"step {turn.step}" + f" ({turn.kind})" * (turn.kind != "say") if turn.step else "pickup"
        return action + f", agent stopped in {turn.yield_ms} ms" * (turn.yield_ms is not None)
    return (
        "greeting"
        if not turn.step
        else "reply" + f" after {turn.latency_ms} ms" * (turn.latency_ms is not None)
    )


def _clock(seconds: int) -> str:
    return f"{seconds // 60}:{seconds % 60:02}"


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
            for number, frame in enumerate(
                _frames(FrameRenderer(record, timeline), timeline.duration_ms, rate)
            ):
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


def _frames(picture: FrameRenderer, duration_ms: int, rate: int) -> Iterator[av.VideoFrame]:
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

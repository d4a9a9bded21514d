"""Renders a call as an MP4: its audio, a playhead that moves over its timeline, and what was last said and heard."""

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
from PIL import Image, ImageDraw, ImageFont

from linesim.errors import LinesimError
from linesim.formatting import pluralise
from linesim.record.call import CallRecord
from linesim.record.turn import Turn
from linesim.reports.text import check_title, describe_delivered, one_line, problem_checks, verdict_text
from linesim.reports.timeline import Timeline
from linesim.reports.word_diff import differing_words

LANES_TOP, LANES_BOTTOM = 136, 392
_WIDTH, _HEIGHT = 1280, 720
_MARGIN, _LEFT, _RIGHT, _LANE_HEIGHT, _LOSS_TOP, _CLOCK_LEFT, _CLOCK_TOP = 32, 130, 1248, 110, 252, 1060, 68
_CAPTION_LEFT, _CAPTION_WIDTH, _CAPTION_HEIGHT = 190, 1042, 62
_SAID_TOP, _HEARD_TOP, _REPLY_TOP = 456, 524, 592
_TICK_STEPS_S = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600)

_TEXT, _MUTED, _FAINT, _BACKGROUND, _PANEL = "#e6eaf2", "#98a2b3", "#566179", "#11151c", "#1a212d"
_RED, _AMBER, _CALLER, _AGENT, _WHITE_LUMA = "#ff6b7a", "#f2c261", "#5fb8ff", "#c69bff", 235
_VERDICT_COLOURS = {"held": "#5fd38d", "broken": _RED, "not_judged": _AMBER, "skipped": _MUTED}
_FONTS = ("DejaVuSans.ttf", "NotoSans-Regular.ttf", "Arial Unicode.ttf", "LiberationSans-Regular.ttf")
_MAX_CHARACTERS = 600

# Browsers play all of these, the first most widely. PyAV's wheels differ in which ones they include.
_ENCODERS = {
    "libx264": {"preset": "ultrafast", "crf": "24", "x264-params": "cabac=1:deblock=1"},
    "libopenh264": {"b": "600k"},
    "libvpx-vp9": {"deadline": "realtime", "cpu-used": "8", "crf": "34", "b": "0"},
}
_MAX_FRAME_RATE, _MAX_FRAMES = 10, 1800  # With more frames, the playhead would move under a pixel in each.
_KEYFRAME_INTERVAL_S, _AUDIO_RATE = 15, 32_000
_PAN = np.array([[0.75, 0.25], [0.25, 0.75]], np.float32)  # One earpiece alone still has both sides.


def write_video(path: Path, record: CallRecord, timeline: Timeline, recording: Path) -> None:
    if not (encoder := next((name for name in _ENCODERS if name in av.codecs_available), None)):
        raise LinesimError(
            f"No video can be made: this PyAV has none of the encoders {', '.join(_ENCODERS)}. "
            "Install its wheel, with `pip install --force-reinstall --only-binary av av`."
        )
    rate = min(max(_MAX_FRAMES * 1000 // max(timeline.duration_ms, 1), 1), _MAX_FRAME_RATE)
    try:
        with av.open(f"file:{path}", "w", "mp4", options={"movflags": "+faststart"}) as file:
            video = file.add_stream(
                encoder, rate, _ENCODERS[encoder] | {"g": str(rate * _KEYFRAME_INTERVAL_S)}
            )
            assert isinstance(video, av.VideoStream)
            video.width, video.height, video.pix_fmt = _WIDTH, _HEIGHT, "yuv420p"
            video.codec_context.colorspace = (
                6  # Frames are converted by BT.601, and players would guess wrongly.
            )
            audio = file.add_stream("aac", _AUDIO_RATE, {"aac_coder": "fast", "b": "64k"}, layout="stereo")
            seconds = _audio_seconds(recording)
            for number, frame in enumerate(FrameRenderer(record, timeline).frames(rate)):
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


class FrameRenderer:
    """Draws the video's frames. The parts that never change are drawn once."""

    def __init__(self, record: CallRecord, timeline: Timeline) -> None:
        self._record, self._timeline = record, timeline
        self._turns = sorted(record.turns, key=lambda turn: turn.start_ms)
        self._background = Image.new("RGB", (_WIDTH, _HEIGHT), _BACKGROUND)
        self._draw = ImageDraw.Draw(self._background)
        self._draw_header()
        self._draw_lane("caller", LANES_TOP, _CALLER, "#1b3149")
        self._draw_lane("agent", LANES_BOTTOM - _LANE_HEIGHT, _AGENT, "#322a4d")
        self._draw_losses_and_overlaps()
        self._draw_axis()
        self._draw_footer()

    def x(self, at_ms: float) -> float:
        return _LEFT + (_RIGHT - _LEFT) * min(max(at_ms / max(self._timeline.duration_ms, 1), 0), 1)

    def frames(self, rate: int) -> Iterator[av.VideoFrame]:
        """Redraw the image only when a turn starts. The playhead and the clock go straight into its luma."""
        starts_ms, drawn_turns, still = [turn.start_ms for turn in self._turns], -1, np.empty(0, np.uint8)
        for number in range(max(math.ceil(self._timeline.duration_ms * rate / 1000), 1)):
            at_ms = number * 1000 // rate
            if (started := bisect.bisect_right(starts_ms, at_ms)) != drawn_turns:
                image = av.VideoFrame.from_ndarray(np.asarray(self.image_at(at_ms)), "rgb24")
                drawn_turns, still = started, image.to_ndarray(format="yuv420p").astype(np.uint8)
            planes, x = still.copy(), round(self.x(at_ms))
            planes[LANES_TOP:LANES_BOTTOM, x - 1 : x + 1] = _WHITE_LUMA
            for row in range(7):
                planes[LANES_TOP - 1 - row, x - 1 - row : x + 1 + row] = _WHITE_LUMA
            clock = np.asarray(self._clock_mask(at_ms))
            under = planes[_CLOCK_TOP : _CLOCK_TOP + len(clock), _CLOCK_LEFT:_RIGHT]
            under[:] = under + (_WHITE_LUMA - under.astype(np.int32)) * clock // 255
            yield av.VideoFrame.from_ndarray(planes, "yuv420p")

    def image_at(self, at_ms: int) -> Image.Image:
        """Return the background with the captions of this moment."""
        image = self._background.copy()
        draw, started = ImageDraw.Draw(image), [turn for turn in self._turns if turn.start_ms <= at_ms]
        latest = {turn.speaker: turn for turn in started}
        if said := latest.get("caller"):
            self._caption_caller(draw, said)
        if (reply := latest.get("agent")) and (
            reply is started[-1] or (said and reply.end_ms > said.start_ms)
        ):
            words = "(not transcribed)" if reply.text is None else reply.text or "(no words were made out)"
            _draw_caption(draw, _REPLY_TOP, words, _TEXT)
        return image

    def _clock_mask(self, at_ms: int) -> Image.Image:
        image = Image.new("L", (_RIGHT - _CLOCK_LEFT, 30))
        text = f"{_format_clock(at_ms // 1000)} / {_format_clock(self._timeline.duration_ms // 1000)}"
        ImageDraw.Draw(image).text((image.width, 22), text, 255, _font(22), "rs")
        return image

    def _caption_caller(self, draw: ImageDraw.ImageDraw, turn: Turn) -> None:
        said, heard = one_line(turn.text or ""), one_line(turn.heard or "")
        missed, added = differing_words(said, heard) if turn.heard is not None else ((), ())
        if turn.kind not in ("say", None):
            said += f" ({turn.kind}, cut short)" if turn.cut_short else f" ({turn.kind})"
        _draw_caption(draw, _SAID_TOP, said, _TEXT, missed, _AMBER)
        if heard:
            _draw_caption(draw, _HEARD_TOP, heard, _TEXT, added, _RED)
        elif turn.is_speech:
            why = "(its log has no words for this)" if self._record.log else "(not known: there is no log)"
            _draw_caption(draw, _HEARD_TOP, why, _MUTED)

    def _text(self, x: float, y: float, text: str, colour: str, size: int, anchor: str = "ls") -> None:
        self._draw.text((x, y), text, colour, _font(size), anchor)

    def _draw_header(self) -> None:
        record, verdict = self._record, verdict_text(self._record.verdict).upper()
        left = _RIGHT - _font(20).getlength(verdict) - 32
        self._draw.rounded_rectangle([left, 22, _RIGHT, 58], 8, _VERDICT_COLOURS[record.verdict])
        self._text(left + 16, 47, verdict, _BACKGROUND, 20)
        self._text(_MARGIN, 50, _shorten_to_fit(record.name, 30, left - 60), _TEXT, 30)
        started, delivered = f"{record.started:%Y-%m-%d %H:%M:%S %Z}", record.line.delivered
        about = f"{record.agent} over {record.transport}, {started}, call {record.id}"
        line = describe_delivered([delivered]) if delivered.packets else record.line.label
        for y, text in ((80, about), (104, f"Line: {line}")):
            self._text(_MARGIN, y, _shorten_to_fit(text, 16, _CLOCK_LEFT - _MARGIN), _MUTED, 16)

    def _draw_lane(self, speaker: str, top: int, colour: str, turn_colour: str) -> None:
        turns, middle = [turn for turn in self._turns if turn.speaker == speaker], top + 64
        self._draw.rectangle([_LEFT, top, _RIGHT, top + _LANE_HEIGHT], _PANEL)
        self._text(_MARGIN, middle, speaker, colour, 18, "lm")
        spans = [(self.x(turn.start_ms), self.x(max(turn.end_ms, turn.start_ms))) for turn in turns]
        for left, right in spans:
            self._draw.rectangle([left, top, right, top + _LANE_HEIGHT], turn_colour)
        for turn, (left, _), (limit, _) in zip(turns, spans, [*spans[1:], (_RIGHT, 0)], strict=False):
            if limit - left > 40:
                self._text(
                    left + 5, top + 16, _shorten_to_fit(_turn_label(turn), 13, limit - left - 8), colour, 13
                )
        peaks = getattr(self._timeline.peaks, speaker, None) or [0.0]
        levels = np.interp(np.linspace(0, len(peaks) - 1, _RIGHT - _LEFT), np.arange(len(peaks)), peaks)
        for x, height in enumerate(map(round, 42 * np.minimum(levels / 0.6, 1) ** 0.7), _LEFT):
            in_turn = any(left <= x <= right for left, right in spans)
            self._draw.line([x, middle - height, x, middle + height], colour if in_turn else _FAINT)

    def _draw_losses_and_overlaps(self) -> None:
        """Draw loss as a height, by its share of each column. Otherwise a little would fill a long call's row."""
        self._text(_MARGIN, _LOSS_TOP + 8, "lost", _RED if self._timeline.lost else _FAINT, 15, "lm")
        shares = [0.0] * (_RIGHT - _LEFT + 1)
        for lost in self._timeline.lost:
            left, right = (self.x(at_ms) - _LEFT for at_ms in lost)
            for column in range(int(left), int(right) + 1):
                shares[column] += min(right, column + 1) - max(left, column)
        for x, share in enumerate(shares, _LEFT):
            if share > 0.001:
                self._draw.line([x, _LOSS_TOP + 15 - round(15 * share**0.7), x, _LOSS_TOP + 16], _RED)
        if self._timeline.overlaps:
            self._text(_MARGIN, _LOSS_TOP + 25, "overlap", _AMBER, 15, "lm")
        for start_ms, end_ms in self._timeline.overlaps:
            self._draw.rectangle([self.x(start_ms), _LOSS_TOP + 21, self.x(end_ms), _LOSS_TOP + 27], _AMBER)

    def _draw_axis(self) -> None:
        length_s = self._timeline.duration_ms // 1000
        step_s = next((step for step in _TICK_STEPS_S if length_s / step <= 14), 7200)
        for second in range(0, length_s + 1, step_s):
            x = self.x(second * 1000)
            self._draw.line([x, LANES_BOTTOM, x, LANES_BOTTOM + 6], _FAINT)
            self._text(x, LANES_BOTTOM + 24, _format_clock(second), _MUTED, 14, "ms")

    def _draw_footer(self) -> None:
        self._draw.rounded_rectangle([_MARGIN, 440, _RIGHT, 662], 10, _PANEL)
        self._text(_MARGIN + 18, _SAID_TOP + 24, "caller said", _CALLER, 18)
        self._text(_MARGIN + 18, _HEARD_TOP + 24, "agent heard", _MUTED, 18)
        self._text(_MARGIN + 18, _REPLY_TOP + 24, "agent said", _AGENT, 18)
        problems = problem_checks(self._record)
        held = [check for check in self._record.checks if check.verdict == "held"]
        text = f"{pluralise(len(held), 'check')} held"
        if problems:
            text = f"{check_title(problems[0])}: {problems[0].reason}"
        more = f" (and {len(problems) - 1} more)" if len(problems) > 1 else ""
        colour = _VERDICT_COLOURS[self._record.verdict]
        self._text(_MARGIN, 697, _shorten_to_fit(text, 17, _RIGHT - 170) + more, colour, 17)


def _audio_seconds(recording: Path) -> Iterator[av.AudioFrame]:
    with soundfile.SoundFile(recording) as file:
        for number, block in enumerate(file.blocks(file.samplerate, dtype="float32")):
            frame = av.AudioFrame.from_ndarray((block @ _PAN).reshape(1, -1), "flt", "stereo")
            frame.sample_rate, frame.time_base = file.samplerate, Fraction(1, file.samplerate)
            frame.pts = number * file.samplerate
            yield frame


def _turn_label(turn: Turn) -> str:
    if turn.speaker == "caller":
        step = f"step {turn.step}" if turn.kind == "say" else f"step {turn.step} ({turn.kind})"
        label = step if turn.step else "pickup"
        return (
            label
            if turn.yield_ms is None or turn.types_ahead
            else f"{label}, agent stopped in {turn.yield_ms} ms"
        )
    reply = "reply" if turn.latency_ms is None else f"reply after {turn.latency_ms} ms"
    return reply if turn.step else "greeting"


def _format_clock(seconds: int) -> str:
    return f"{seconds // 60}:{seconds % 60:02}"


def _draw_caption(
    draw: ImageDraw.ImageDraw, top: int, text: str, colour: str, marked: Collection[int] = (), mark: str = ""
) -> None:
    """Draw the text as large as fits, or cut it. The `marked` words are underlined in the colour `mark`."""
    for size in (24, 20, 16):
        row_height = size * 5 // 4
        placed = _wrap(_drawable(text).split(), size)
        if (shown := [word for word in placed if (word[2] + 1) * row_height <= _CAPTION_HEIGHT]) == placed:
            break
    if len(shown) < len(placed) or len(text) > _MAX_CHARACTERS:
        shown[-1:] = [("...", *word[1:]) for word in shown[-1:]]
    for word, offset, row, number in shown:
        x, y = _CAPTION_LEFT + offset, top + row * row_height + size
        draw.text((x, y), word, mark if number in marked else colour, _font(size), "ls")
        if number in marked:
            draw.line([x, y + 4, x + _font(size).getlength(word), y + 4], mark, 2)


def _wrap(words: list[str], size: int) -> list[tuple[str, float, int, int]]:
    """Return each word with its offset, row and number. A word wider than a row, as in Chinese, is split."""
    placed, x, row, limit = [], 0.0, 0, _CAPTION_WIDTH // size
    pieces = ((n, word[at : at + limit]) for n, word in enumerate(words) for at in range(0, len(word), limit))
    for number, piece in pieces:
        length = _font(size).getlength(piece)
        if x and x + length > _CAPTION_WIDTH:
            x, row = 0, row + 1
        placed.append((piece, x, row, number))
        x += length + _font(size).getlength(" ")
    return placed


def _shorten_to_fit(text: str, size: int, width: float) -> str:
    text = _drawable(text)
    while (length := _font(size).getlength(text)) > width and len(text) > 3:
        text = text[: max(min(int(len(text) * width / length), len(text) - 1) - 3, 0)] + "..."
    return text


def _drawable(text: str) -> str:
    """Drop the accents if the font is Pillow's own, which would draw a box for an accented letter."""
    text = one_line(text[:_MAX_CHARACTERS])
    if isinstance(getattr(_font(16), "path", None), str | bytes):
        return text
    return "".join(each for each in unicodedata.normalize("NFD", text) if not unicodedata.combining(each))


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    """Prefer the system's fonts, because Pillow's own has little more than ASCII."""
    if path := os.environ.get("LINESIM_FONT"):
        try:
            return ImageFont.truetype(path, size)
        except OSError:
            raise LinesimError(
                f"LINESIM_FONT is {path}, which is not a font. Name a .ttf or .otf file."
            ) from None
    for name in _FONTS:
        with contextlib.suppress(OSError):
            return ImageFont.truetype(name, size)
    return ImageFont.load_default(size)

"""What the video shows: the call's timeline, and under it what was last said and heard."""

import numpy as np
from PIL import Image, ImageDraw

from linesim.record.call import CallRecord, Turn
from linesim.reports.evidence.lettering import fitted, font, paragraph
from linesim.reports.misheard import differing
from linesim.reports.text import counted, delivered, in_words, one_line, title, troubles
from linesim.reports.timeline import Timeline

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


class Picture:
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
        missed, added = differing(said, heard) if turn.heard is not None else ((), ())
        kind = "" if turn.kind in ("say", None) else f" ({turn.kind}{', cut short' * turn.cut_short})"
        paragraph(draw, (190, 456, _RIGHT - 206, 62), said + kind, _INK, missed, _AMBER)
        if heard:
            paragraph(draw, (190, 524, _RIGHT - 206, 62), heard, _INK, added, _RED)
        elif turn.is_words:
            absent = (
                "(not known: there is no log)"
                if self._record.log is None
                else "(its log has no words for this)"
            )
            paragraph(draw, (190, 524, _RIGHT - 206, 62), absent, _QUIET)

    def _text(self, x: float, y: float, text: str, colour: str, size: int, anchor: str = "ls") -> None:
        self._draw.text((x, y), text, colour, font(size), anchor)

    def _head(self) -> None:
        record, verdict = self._record, in_words(self._record.verdict).upper()
        left = _RIGHT - font(20).getlength(verdict) - 32
        self._draw.rounded_rectangle([left, 22, _RIGHT, 58], 8, _VERDICTS[record.verdict])
        self._text(left + 16, 47, verdict, _GROUND, 20)
        self._text(_MARGIN, 50, fitted(record.name, 30, left - 60), _INK, 30)
        about = (
            f"{record.agent} over {record.transport}, {record.started:%Y-%m-%d %H:%M:%S %Z}, call {record.id}"
        )
        line = delivered([record.line.delivered]) if record.line.delivered.packets else record.line.label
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
        found, held = troubles(self._record), sum(check.verdict == "held" for check in self._record.checks)
        text = f"{title(found[0])}: {found[0].reason}" if found else f"{counted(held, 'check')} held"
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

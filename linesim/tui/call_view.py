"""The selected call: its timeline, its transcript and its verdicts.

Draws the selected call's transcript and verdicts. All is `Text`, so nothing said is ever read as markup.

Draws a call along its time: the caller's level, the packets that it lost, and the agent's level.
"""

import asyncio
from collections.abc import Sequence
from functools import lru_cache

from rich.console import Console
from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical

from linesim.clock import TICK_MS
from linesim.errors import LinesimError
from linesim.reports.text import one_line
from linesim.reports.word_diff import differing_words
from linesim.tui import table
from linesim.tui.board import CallRow
from linesim.tui.call_state import MOST_TURNS, UNKNOWN, CallState, CheckEntry, TurnEntry
from linesim.tui.sources import RunSource
from linesim.tui.widgets import (
    AGENT,
    AMBER,
    CALLER,
    COLOURS,
    FAINT,
    GREEN,
    INK,
    QUIET,
    RED,
    SIGNS,
    Pane,
    Scroller,
    block,
    clock_time,
    fitted,
    in_ms,
    justified,
    solid,
)

MISSED, MISHEARD = f"bold underline {AMBER}", f"bold underline {RED}"
_PLAIN_ACTIONS = (None, "say", "play", "pickup")
_TIMES_FROM, _WRAPPED_FROM = 70, 40
_WRAPPER = Console()

_LABEL = 7
_FLOOR_DBOV, _TOP_DBOV = -54, -18
_SPANS_S = (15, 20, 30, 45, 60, 90, 120, 180, 300, 600, 900, 1800, 3600)
_TICKS_S = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600)
_TICK_CELLS = 9
_TAIL_MS = 100  # a turn's last level reaches up to a step past its end

_ID_FROM = 110
_SETTLE_S = 0.05  # a key that is held down passes over calls without fetching each


def draw_transcript(turns: Sequence[TurnEntry], width: int, *, live: bool) -> list[Text]:
    lines = [Text(f"Only the last {MOST_TURNS} turns are shown.", QUIET)] * (len(turns) == MOST_TURNS)
    timed = width >= _TIMES_FROM and any(turn.end_ms for turn in turns)
    return lines + [line for turn in turns for line in _turn(turn, width, timed, live)]


@lru_cache(maxsize=2 * MOST_TURNS)
def _turn(turn: TurnEntry, width: int, timed: bool, live: bool) -> list[Text]:
    time = clock_time(turn.start_ms / 1000) if turn.start_ms is not None else ""

    def part(label: str, colour: str, text: Text, time: str = "") -> list[Text]:
        return _hanging(Text.assemble((f"{time:>5}  " * timed, QUIET), (f"{label:<7}", colour)), text, width)

    if turn.speaker == "agent":
        lines = part("agent", AGENT, _agent_words(turn, live), time)
        if turn.latency_ms is not None:
            late = Text(in_ms(turn.latency_ms), QUIET)
            fits = lines[-1].cell_len + late.cell_len + 2 <= width
            lines.append(justified(lines.pop() if fits else Text(), late, width))
        return lines
    said = turn.text or ""
    missed, misheard = (
        differing_words(said, turn.heard) if turn.heard is not None else (frozenset(), frozenset())
    )
    action = "" if turn.action in _PLAIN_ACTIONS else f"({turn.action}) "
    action = action or "(a recording)" * (not said)
    lines = part("caller", CALLER, Text.assemble((action, QUIET), _marked(said, missed, INK, MISSED)), time)
    if turn.heard is not None:
        heard = _marked(turn.heard, misheard, QUIET, MISHEARD) or Text("(nothing)", RED)
        lines += part(" heard", RED if missed or misheard else QUIET, heard)
    if turn.reference is not None and (missed or misheard):
        ours = _marked(turn.reference, differing_words(said, turn.reference)[1], QUIET, MISHEARD)
        lines += part(" ours", QUIET, ours or Text("(nothing)", QUIET))
    return lines


def _agent_words(turn: TurnEntry, live: bool) -> Text:
    if turn.text:
        return Text(turn.text, INK)
    if live and turn.start_ms is not None and turn.end_ms is not None:
        return Text(f"spoke for {(turn.end_ms - turn.start_ms) / 1000:.1f} s", f"italic {QUIET}")
    return Text("(not transcribed)", QUIET)


def _marked(text: str, places: frozenset[int], usual: str, marking: str) -> Text:
    return Text(" ").join(
        Text(word, marking if at in places else usual) for at, word in enumerate(text.split())
    )


def draw_verdicts(row: CallRow, story: CallState, width: int) -> list[Text]:
    """What decided comes first."""
    lines: list[Text] = []
    if row.verdict is None:
        lines += _hanging(
            Text(), Text("The agent's words and the verdicts come when the call has ended.", QUIET), width
        )
    elif not story.findings:
        lines += _finding(CheckEntry("", None, row.verdict, row.note or "its checks were not kept"), width)
    order = ("broken", "not_judged", "held", "skipped")
    for finding in sorted(story.findings, key=lambda each: (not each.decides, order.index(each.verdict))):
        lines += _finding(finding, width)
    for warning in story.warnings:
        lines += _hanging(Text("! ", AMBER), Text(warning, AMBER), width)
    return lines


@lru_cache(maxsize=256)
def _finding(finding: CheckEntry, width: int) -> list[Text]:
    colour = COLOURS[finding.verdict] if finding.decides else QUIET
    matters = finding.decides and finding.verdict in ("broken", "not_judged")
    name = finding.judge + (f", step {finding.step}" if finding.step else "")
    name += " (explains only)" * (not finding.decides)
    text = Text.assemble((f"{name}  " * bool(name), colour), (finding.reason, INK if matters else QUIET))
    if width < _WRAPPED_FROM and not matters:
        return [fitted(Text.assemble((f"{SIGNS[finding.verdict]} ", colour), text), width)]
    return _hanging(Text(f"{SIGNS[finding.verdict]} ", colour), text, width)


def _hanging(label: Text, text: Text, width: int) -> list[Text]:
    lines = text.wrap(_WRAPPER, max(width - label.cell_len, 8))
    return [Text.assemble(" " * label.cell_len if n else label, line) for n, line in enumerate(lines)]


def draw_timeline(story: CallState, width: int, height: int, *, live: bool) -> list[Text]:
    """The whole call fits. While it is live the scale changes in steps, so that the picture stands still."""
    trace, cells = story.trace, max(width - _LABEL, 1)
    steps_ms = (span_s * 1000 for span_s in _SPANS_S if live and span_s * 1000 >= trace.end_ms)
    cell_ms = next(steps_ms, max(trace.end_ms, 1000)) / cells
    caller, agent, lost = zip(
        *(trace.between(n * cell_ms, (n + 1) * cell_ms) for n in range(cells)), strict=True
    )
    replies = [_labelled("reply", _replies(story, cell_ms, cells), QUIET)] if height >= 7 else []
    rows = max((height - 2 - len(replies)) // 2, 1)
    return [
        *_side("caller", caller, _speaking(story, "caller", cell_ms), rows, CALLER),
        _labelled("lost", Text("".join(_loss(count, cell_ms) for count in lost), RED), RED),
        *_side("agent", agent, _speaking(story, "agent", cell_ms), rows, AGENT),
        *replies,
        _labelled("", _axis(cell_ms, cells), QUIET),
    ]


def _labelled(label: str, drawing: Text, colour: str) -> Text:
    return Text.assemble((f"{label:<{_LABEL}}", colour), drawing)


def _cells_of(turn: TurnEntry, cell_ms: float) -> range:
    if turn.start_ms is None or turn.end_ms is None:
        return range(0)
    return range(max(int(turn.start_ms // cell_ms), 0), max(int((turn.end_ms + _TAIL_MS) // cell_ms) + 1, 0))


def _speaking(story: CallState, speaker: str, cell_ms: float) -> list[range]:
    """An agent's turn is told only once it is over, so whatever follows the last one may be speech."""
    turns = [turn for turn in story.turns if turn.speaker == speaker and turn.action != "silence"]
    spans = [_cells_of(turn, cell_ms) for turn in turns]
    if speaker == "agent" and not story.transcribed:
        spans.append(range(spans[-1].stop if spans else 0, int(story.trace.end_ms // cell_ms) + 1))
    return spans


def _side(name: str, levels: tuple[int, ...], speaking: list[range], rows: int, colour: str) -> list[Text]:
    shares = [
        None if dbov == UNKNOWN else (dbov - _FLOOR_DBOV) / (_TOP_DBOV - _FLOOR_DBOV) for dbov in levels
    ]
    lines = []
    for row in range(rows):
        line = Text("".join(" " if share is None else block(share, row, rows) for share in shares))
        solid(line, FAINT)
        for span in speaking:
            solid(line, colour, min(span.start, len(line)), min(span.stop, len(line)))
        lines.append(_labelled(name if row == rows - 1 else "", line, colour))
    return lines


def _loss(packets: int, cell_ms: float) -> str:
    share = packets * TICK_MS / cell_ms
    return " " if not packets else "▀" if share >= 0.5 else "╹" if share >= 0.15 else "╵"


def _replies(story: CallState, cell_ms: float, cells: int) -> Text:
    line = ""
    for turn in story.turns:
        if turn.latency_ms is not None and (span := _cells_of(turn, cell_ms)):
            label = f"└ {turn.latency_ms} ms "
            if len(line) <= span.start <= cells - len(label):
                line = line.ljust(span.start) + label
    return Text(line, QUIET)


def _axis(cell_ms: float, cells: int) -> Text:
    roomy = (tick_s for tick_s in _TICKS_S if tick_s * 1000 / cell_ms >= _TICK_CELLS)
    tick_s = next(roomy, int(cell_ms * _TICK_CELLS / 1000) + 1)
    line = Text(style=FAINT)
    for second in range(0, int(cell_ms * cells / 1000) + 1, tick_s):
        cell, label = int(second * 1000 / cell_ms), clock_time(second)
        if len(line) <= cell < cells - len(label):
            line.append("─" * (cell - len(line)) + "┴").append(label, QUIET)
    return line.append("─" * (cells - len(line)))


class CallView(Vertical):
    def __init__(self, source: RunSource) -> None:
        super().__init__(id="call")
        self._source = source
        self._row: CallRow | None = None
        self._story: CallState | None = None
        self._was_live = False
        self._timeline = Pane(self._draw_timeline, id="timeline")
        self._transcript = Scroller(self._draw_transcript, id="transcript")
        self._verdicts = Scroller(self._draw_verdicts, id="verdicts")

    def compose(self) -> ComposeResult:
        yield self._timeline
        with Horizontal(id="words"):
            yield self._transcript
            yield self._verdicts

    def show(self, row: CallRow | None, heard: CallRow | None) -> None:
        """`heard` is the call that is being listened to."""
        self.display, live = row is not None, row is not None and row.verdict is None
        if row is not self._row:
            self._story = row.story if row else None
            for pane in (self._transcript, self._verdicts):
                pane.scroll_to(y=0, animate=False, immediate=True)
        if row is not None and not live and (row is not self._row or self._was_live):
            self.run_worker(self._fetch(row), exclusive=True)
        self._row, self._was_live, self._transcript.follows = row, live, live
        if row is not None:
            self._entitle(row, row is heard)
            self._redraw()

    async def _fetch(self, row: CallRow) -> None:
        await asyncio.sleep(_SETTLE_S)
        try:
            story = await asyncio.to_thread(CallState, await self._source.call_events(row.run, row.id))
        except LinesimError as error:
            story = CallState()
            story.warnings.append(one_line(str(error)))
        if row is self._row:
            self._story = story
            self._redraw()

    def _entitle(self, row: CallRow, heard: bool) -> None:
        title = Text.assemble(
            table.name_cell(row), "  ", table.state_cell(row), ("  ♪ listening" * heard, GREEN)
        )
        lost = f"{row.packets_lost} of {row.packets} packets lost" if row.packets else ""
        about = [lost, f"seed {row.seed}" * (row.seed is not None and bool(row.packets)), one_line(row.id)]
        about = about[:-1] if self.size.width < _ID_FROM else about
        self._timeline.entitle(title, Text(" · ".join(filter(None, about)), QUIET))
        self._transcript.entitle(Text("Said and heard", "bold"))
        self._verdicts.entitle(Text("Verdicts", "bold"))
        self.set_class(row.written, "written")

    def _redraw(self) -> None:
        for pane in (self._timeline, self._transcript, self._verdicts):
            pane.redraw()

    def _draw_timeline(self, width: int, height: int) -> list[Text]:
        if self._story is None or self._row is None:
            return []
        if self._row.written:
            return [Text("A written call has no sound.", QUIET)]
        if not self._story.trace.end_ms and not self._was_live:
            return [Text("No sound of this call was kept.", QUIET)]
        return draw_timeline(self._story, width, height, live=self._was_live)

    def _draw_transcript(self, width: int, _: int) -> list[Text]:
        if self._story is None:
            return []
        nothing = Text(
            "Nothing has been said yet." if self._was_live else "No words of this call were kept.", QUIET
        )
        return draw_transcript(self._story.transcript, width - 1, live=self._was_live) or [nothing]

    def _draw_verdicts(self, width: int, _: int) -> list[Text]:
        return (
            []
            if self._story is None or self._row is None
            else draw_verdicts(self._row, self._story, width - 1)
        )

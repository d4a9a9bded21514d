"""Shows the selected call's timeline, transcript and verdicts. All is `Text`, so no speech is read as markup."""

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
from linesim.tui.board import CallRow
from linesim.tui.call_state import MAX_TURNS, UNKNOWN_LEVEL, CallState, CheckEntry, TurnEntry
from linesim.tui.sources import RunSource
from linesim.tui.table import name_cell, status_cell
from linesim.tui.theme import (
    AGENT,
    AMBER,
    CALLER,
    COLOURS,
    FAINT,
    GREEN,
    MISHEARD,
    MISSED,
    MUTED,
    RED,
    SIGNS,
    TEXT,
)
from linesim.tui.widgets import (
    Pane,
    ScrollingPane,
    bar_cell,
    colour_bars,
    fitted,
    format_clock,
    format_ms,
    justified,
)

_PLAIN_ACTIONS = (None, "say", "play", "pickup")
_WIDTH_FOR_ID, _WIDTH_FOR_TIMES, _WIDTH_FOR_WRAPPING = 110, 70, 40
_WRAPPER = Console()
_LABEL_WIDTH = 7
_FLOOR_DBOV, _TOP_DBOV = -54, -18
_SPANS_S = (15, 20, 30, 45, 60, 90, 120, 180, 300, 600, 900, 1800, 3600)
_TICKS_S = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600)
_TICK_CELLS = 9
_TAIL_MS = 100  # A turn's last level reaches up to one step past its end.
_DEBOUNCE_S = 0.05  # A key that is held down then passes over calls without fetching each one.


class CallView(Vertical):
    """The three panes of the selected call."""

    def __init__(self, source: RunSource) -> None:
        super().__init__(id="call")
        self._source = source
        self._row: CallRow | None = None
        self._state: CallState | None = None
        self._was_live = False
        self._timeline = Pane(self._draw_timeline, id="timeline")
        self._transcript = ScrollingPane(self._draw_transcript, id="transcript")
        self._verdicts = ScrollingPane(self._draw_verdicts, id="verdicts")

    def compose(self) -> ComposeResult:
        yield self._timeline
        with Horizontal(id="details"):
            yield self._transcript
            yield self._verdicts

    def show(self, row: CallRow | None, listening_to: CallRow | None, *, with_agent: bool) -> None:
        self.display, live = row is not None, row is not None and row.verdict is None
        if row is not self._row:
            self._state = row.state if row else None
            for pane in (self._transcript, self._verdicts):
                pane.scroll_to(y=0, animate=False, immediate=True)
        if row is not None and not live and (row is not self._row or self._was_live):
            self.run_worker(self._fetch(row), exclusive=True)
        self._row, self._was_live, self._transcript.follows = row, live, live
        if row is not None:
            self._set_titles(row, row is listening_to, with_agent)
            self._redraw()

    async def _fetch(self, row: CallRow) -> None:
        await asyncio.sleep(_DEBOUNCE_S)
        try:
            state = await asyncio.to_thread(CallState, await self._source.call_events(row.run, row.id))
        except LinesimError as error:
            state = CallState()
            state.warnings.append(one_line(str(error)))
        if row is self._row:
            self._state = state
            self._redraw()

    def _set_titles(self, row: CallRow, listening: bool, with_agent: bool) -> None:
        title = Text.assemble(
            name_cell(row), "  ", status_cell(row), ("  ♪ listening" if listening else "", GREEN)
        )
        about = [f"{row.packets_lost} of {row.packets} packets lost"] if row.packets else []
        if with_agent:
            about.insert(0, row.agent)
        if row.packets and row.seed is not None:
            about.append(f"seed {row.seed}")
        if self.size.width >= _WIDTH_FOR_ID:
            about.append(one_line(row.id))
        self._timeline.set_titles(title, Text(" · ".join(about), MUTED))
        self._transcript.set_titles(Text("Said and heard", "bold"))
        self._verdicts.set_titles(Text("Verdicts", "bold"))
        self.set_class(row.is_text, "text")

    def _redraw(self) -> None:
        for pane in (self._timeline, self._transcript, self._verdicts):
            pane.redraw()

    def _draw_timeline(self, width: int, height: int) -> list[Text]:
        if self._state is None or self._row is None:
            return []
        if self._row.is_text:
            return [Text("A text call has no sound.", MUTED)]
        if not self._state.levels.end_ms and not self._was_live:
            return [Text("No sound of this call was kept.", MUTED)]
        return draw_timeline(self._state, width, height, live=self._was_live)

    def _draw_transcript(self, width: int, _: int) -> list[Text]:
        if self._state is None:
            return []
        nothing = "Nothing has been said yet." if self._was_live else "No words of this call were kept."
        return draw_transcript(self._state.transcript, width - 1, live=self._was_live) or [
            Text(nothing, MUTED)
        ]

    def _draw_verdicts(self, width: int, _: int) -> list[Text]:
        if self._state is None or self._row is None:
            return []
        return draw_verdicts(self._row, self._state, width - 1)


def draw_transcript(turns: Sequence[TurnEntry], width: int, *, live: bool) -> list[Text]:
    lines = [Text(f"Only the last {MAX_TURNS} turns are shown.", MUTED)] if len(turns) == MAX_TURNS else []
    timed = width >= _WIDTH_FOR_TIMES and any(turn.end_ms for turn in turns)
    return lines + [line for turn in turns for line in _turn_lines(turn, width, timed, live)]


@lru_cache(maxsize=2 * MAX_TURNS)
def _turn_lines(turn: TurnEntry, width: int, timed: bool, live: bool) -> list[Text]:
    time = format_clock(turn.start_ms / 1000) if turn.start_ms is not None else ""

    def part(label: str, colour: str, text: Text, time: str = "") -> list[Text]:
        prefix = Text.assemble((f"{time:>5}  " if timed else "", MUTED), (f"{label:<7}", colour))
        return _hanging(prefix, text, width)

    if turn.speaker == "agent":
        lines = part("agent", AGENT, _agent_words(turn, live), time)
        if turn.latency_ms is not None:
            late = Text(format_ms(turn.latency_ms), MUTED)
            fits = lines[-1].cell_len + late.cell_len + 2 <= width
            lines.append(justified(lines.pop() if fits else Text(), late, width))
        return lines
    said = turn.text or ""
    missed, misheard = (
        differing_words(said, turn.heard) if turn.heard is not None else (frozenset(), frozenset())
    )
    action = "" if turn.action in _PLAIN_ACTIONS else f"({turn.action}) "
    if not action and not said:
        action = "(a recording)"
    lines = part("caller", CALLER, Text.assemble((action, MUTED), _marked(said, missed, TEXT, MISSED)), time)
    if turn.heard is not None:
        heard = _marked(turn.heard, misheard, MUTED, MISHEARD) or Text("(nothing)", RED)
        lines += part(" heard", RED if missed or misheard else MUTED, heard)
    if turn.reference is not None and (missed or misheard):
        ours = _marked(turn.reference, differing_words(said, turn.reference)[1], MUTED, MISHEARD)
        lines += part(" ours", MUTED, ours or Text("(nothing)", MUTED))
    return lines


def _agent_words(turn: TurnEntry, live: bool) -> Text:
    if turn.text:
        return Text(turn.text, TEXT)
    if live and turn.start_ms is not None and turn.end_ms is not None:
        return Text(f"spoke for {(turn.end_ms - turn.start_ms) / 1000:.1f} s", f"italic {MUTED}")
    return Text("(not transcribed)", MUTED)


def _marked(text: str, places: frozenset[int], usual: str, marking: str) -> Text:
    return Text(" ").join(
        Text(word, marking if at in places else usual) for at, word in enumerate(text.split())
    )


def draw_verdicts(row: CallRow, state: CallState, width: int) -> list[Text]:
    """List the call's checks, with those that decided its verdict first."""
    lines: list[Text] = []
    if row.verdict is None:
        waiting = Text("The agent's words and the verdicts come when the call has ended.", MUTED)
        lines += _hanging(Text(), waiting, width)
    elif not state.checks:
        lines += _check_lines(
            CheckEntry("", None, row.verdict, row.note or "its checks were not kept"), width
        )
    order = ("broken", "not_judged", "held", "skipped")
    for check in sorted(state.checks, key=lambda each: (not each.decides, order.index(each.verdict))):
        lines += _check_lines(check, width)
    for warning in state.warnings:
        lines += _hanging(Text("! ", AMBER), Text(warning, AMBER), width)
    return lines


@lru_cache(maxsize=256)
def _check_lines(check: CheckEntry, width: int) -> list[Text]:
    colour = COLOURS[check.verdict] if check.decides else MUTED
    matters = check.decides and check.verdict in ("broken", "not_judged")
    name = check.judge + (f", step {check.step}" if check.step else "")
    name += f" ({check.written_as})" if check.written_as else ""
    name += "" if check.decides else " (explains only)"
    text = Text.assemble((f"{name}  " if name else "", colour), (check.reason, TEXT if matters else MUTED))
    if width < _WIDTH_FOR_WRAPPING and not matters:
        return [fitted(Text.assemble((f"{SIGNS[check.verdict]} ", colour), text), width)]
    return _hanging(Text(f"{SIGNS[check.verdict]} ", colour), text, width)


def _hanging(label: Text, text: Text, width: int) -> list[Text]:
    lines = text.wrap(_WRAPPER, max(width - label.cell_len, 8))
    return [Text.assemble(" " * label.cell_len if n else label, line) for n, line in enumerate(lines)]


def draw_timeline(state: CallState, width: int, height: int, *, live: bool) -> list[Text]:
    """Draw both sides' levels and the lost packets. A live call's scale grows in steps, so that it holds still."""
    levels, cells = state.levels, max(width - _LABEL_WIDTH, 1)
    steps_ms = (span_s * 1000 for span_s in _SPANS_S if live and span_s * 1000 >= levels.end_ms)
    cell_ms = next(steps_ms, max(levels.end_ms, 1000)) / cells
    caller, agent, lost = zip(
        *(levels.between(n * cell_ms, (n + 1) * cell_ms) for n in range(cells)), strict=True
    )
    replies = [_labelled("reply", _replies(state, cell_ms, cells), MUTED)] if height >= 7 else []
    rows = max((height - 2 - len(replies)) // 2, 1)
    return [
        *_side("caller", caller, _speaking(state, "caller", cell_ms), rows, CALLER),
        _labelled("lost", Text("".join(_loss(count, cell_ms) for count in lost), RED), RED),
        *_side("agent", agent, _speaking(state, "agent", cell_ms), rows, AGENT),
        *replies,
        _labelled("", _axis(cell_ms, cells), MUTED),
    ]


def _labelled(label: str, drawing: Text, colour: str) -> Text:
    return Text.assemble((f"{label:<{_LABEL_WIDTH}}", colour), drawing)


def _cells_of(turn: TurnEntry, cell_ms: float) -> range:
    if turn.start_ms is None or turn.end_ms is None:
        return range(0)
    return range(max(int(turn.start_ms // cell_ms), 0), max(int((turn.end_ms + _TAIL_MS) // cell_ms) + 1, 0))


def _speaking(state: CallState, speaker: str, cell_ms: float) -> list[range]:
    """Return the cells of each turn. An agent's turn is reported when it ends, so the rest may be speech too."""
    turns = [turn for turn in state.turns if turn.speaker == speaker and turn.action != "silence"]
    spans = [_cells_of(turn, cell_ms) for turn in turns]
    if speaker == "agent" and not state.transcribed:
        spans.append(range(spans[-1].stop if spans else 0, int(state.levels.end_ms // cell_ms) + 1))
    return spans


def _side(name: str, levels: tuple[int, ...], speaking: list[range], rows: int, colour: str) -> list[Text]:
    shares = [
        None if dbov == UNKNOWN_LEVEL else (dbov - _FLOOR_DBOV) / (_TOP_DBOV - _FLOOR_DBOV) for dbov in levels
    ]
    lines = []
    for row in range(rows):
        line = Text("".join(" " if share is None else bar_cell(share, row, rows) for share in shares))
        colour_bars(line, FAINT)
        for span in speaking:
            colour_bars(line, colour, min(span.start, len(line)), min(span.stop, len(line)))
        lines.append(_labelled(name if row == rows - 1 else "", line, colour))
    return lines


def _loss(packets: int, cell_ms: float) -> str:
    share = packets * TICK_MS / cell_ms
    return " " if not packets else "▀" if share >= 0.5 else "╹" if share >= 0.15 else "╵"


def _replies(state: CallState, cell_ms: float, cells: int) -> Text:
    line = ""
    for turn in state.turns:
        if turn.latency_ms is not None and (span := _cells_of(turn, cell_ms)):
            label = f"└ {turn.latency_ms} ms "
            if len(line) <= span.start <= cells - len(label):
                line = line.ljust(span.start) + label
    return Text(line, MUTED)


def _axis(cell_ms: float, cells: int) -> Text:
    roomy = (tick_s for tick_s in _TICKS_S if tick_s * 1000 / cell_ms >= _TICK_CELLS)
    tick_s = next(roomy, int(cell_ms * _TICK_CELLS / 1000) + 1)
    line = Text(style=FAINT)
    for second in range(0, int(cell_ms * cells / 1000) + 1, tick_s):
        cell, label = int(second * 1000 / cell_ms), format_clock(second)
        if len(line) <= cell < cells - len(label):
            line.append("─" * (cell - len(line)) + "┴").append(label, MUTED)
    return line.append("─" * (cells - len(line)))

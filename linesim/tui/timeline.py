"""Draws a call along its time: the caller's level, the packets that it lost, and the agent's level."""

from rich.text import Text

from linesim.clock import TICK_MS
from linesim.tui.look import AGENT, CALLER, FAINT, QUIET, RED, block, clock, solid
from linesim.tui.story import Said, Story
from linesim.tui.trace import UNKNOWN

_LABEL = 7
_FLOOR_DBOV, _TOP_DBOV = -54, -18
_SPANS_S = (15, 20, 30, 45, 60, 90, 120, 180, 300, 600, 900, 1800, 3600)
_TICKS_S = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600)
_TICK_CELLS = 9
_TAIL_MS = 100  # a turn's last level reaches up to a step past its end


def timeline(story: Story, width: int, height: int, *, live: bool) -> list[Text]:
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


def _cells_of(turn: Said, cell_ms: float) -> range:
    if turn.start_ms is None or turn.end_ms is None:
        return range(0)
    return range(max(int(turn.start_ms // cell_ms), 0), max(int((turn.end_ms + _TAIL_MS) // cell_ms) + 1, 0))


def _speaking(story: Story, speaker: str, cell_ms: float) -> list[range]:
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


def _replies(story: Story, cell_ms: float, cells: int) -> Text:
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
        cell, label = int(second * 1000 / cell_ms), clock(second)
        if len(line) <= cell < cells - len(label):
            line.append("─" * (cell - len(line)) + "┴").append(label, QUIET)
    return line.append("─" * (cells - len(line)))

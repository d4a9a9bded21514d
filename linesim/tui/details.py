"""Draws the selected call's transcript and verdicts. All is `Text`, so nothing said is ever read as markup."""

from collections.abc import Sequence
from functools import lru_cache

from rich.console import Console
from rich.text import Text

from linesim.reports.misheard import differing
from linesim.tui.board import Row
from linesim.tui.look import (
    AGENT,
    AMBER,
    CALLER,
    COLOURS,
    INK,
    QUIET,
    RED,
    SIGNS,
    apart,
    clock,
    fitted,
    in_ms,
)
from linesim.tui.story import MOST_TURNS, Finding, Said, Story

MISSED, MISHEARD = f"bold underline {AMBER}", f"bold underline {RED}"
_PLAIN_ACTIONS = (None, "say", "play", "pickup")
_TIMES_FROM, _WRAPPED_FROM = 70, 40
_WRAPPER = Console()


def transcript(turns: Sequence[Said], width: int, *, live: bool) -> list[Text]:
    lines = [Text(f"Only the last {MOST_TURNS} turns are shown.", QUIET)] * (len(turns) == MOST_TURNS)
    timed = width >= _TIMES_FROM and any(turn.end_ms for turn in turns)
    return lines + [line for turn in turns for line in _turn(turn, width, timed, live)]


@lru_cache(maxsize=2 * MOST_TURNS)
def _turn(turn: Said, width: int, timed: bool, live: bool) -> list[Text]:
    time = clock(turn.start_ms / 1000) if turn.start_ms is not None else ""

    def part(label: str, colour: str, text: Text, time: str = "") -> list[Text]:
        return _hanging(Text.assemble((f"{time:>5}  " * timed, QUIET), (f"{label:<7}", colour)), text, width)

    if turn.speaker == "agent":
        lines = part("agent", AGENT, _agent_words(turn, live), time)
        if turn.latency_ms is not None:
            late = Text(in_ms(turn.latency_ms), QUIET)
            fits = lines[-1].cell_len + late.cell_len + 2 <= width
            lines.append(apart(lines.pop() if fits else Text(), late, width))
        return lines
    said = turn.text or ""
    missed, misheard = differing(said, turn.heard) if turn.heard is not None else (frozenset(), frozenset())
    action = "" if turn.action in _PLAIN_ACTIONS else f"({turn.action}) "
    action = action or "(a recording)" * (not said)
    lines = part("caller", CALLER, Text.assemble((action, QUIET), _marked(said, missed, INK, MISSED)), time)
    if turn.heard is not None:
        heard = _marked(turn.heard, misheard, QUIET, MISHEARD) or Text("(nothing)", RED)
        lines += part(" heard", RED if missed or misheard else QUIET, heard)
    if turn.reference is not None and (missed or misheard):
        ours = _marked(turn.reference, differing(said, turn.reference)[1], QUIET, MISHEARD)
        lines += part(" ours", QUIET, ours or Text("(nothing)", QUIET))
    return lines


def _agent_words(turn: Said, live: bool) -> Text:
    if turn.text:
        return Text(turn.text, INK)
    if live and turn.start_ms is not None and turn.end_ms is not None:
        return Text(f"spoke for {(turn.end_ms - turn.start_ms) / 1000:.1f} s", f"italic {QUIET}")
    return Text("(not transcribed)", QUIET)


def _marked(text: str, places: frozenset[int], usual: str, marking: str) -> Text:
    return Text(" ").join(
        Text(word, marking if at in places else usual) for at, word in enumerate(text.split())
    )


def verdicts(row: Row, story: Story, width: int) -> list[Text]:
    """What decided comes first."""
    lines: list[Text] = []
    if row.verdict is None:
        lines += _hanging(
            Text(), Text("The agent's words and the verdicts come when the call has ended.", QUIET), width
        )
    elif not story.findings:
        lines += _finding(Finding("", None, row.verdict, row.note or "its checks were not kept"), width)
    order = ("broken", "not_judged", "held", "skipped")
    for finding in sorted(story.findings, key=lambda each: (not each.decides, order.index(each.verdict))):
        lines += _finding(finding, width)
    for warning in story.warnings:
        lines += _hanging(Text("! ", AMBER), Text(warning, AMBER), width)
    return lines


@lru_cache(maxsize=256)
def _finding(finding: Finding, width: int) -> list[Text]:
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

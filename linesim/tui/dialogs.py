"""What opens over the screen: a question, the list of runs, and the keys."""

from collections.abc import Sequence
from typing import ClassVar

from rich.table import Table
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import ModalScreen
from textual.widgets import OptionList, Static

from linesim.reports.text import one_line, pluralise
from linesim.tui.call_view import MISHEARD, MISSED
from linesim.tui.sources import ListedRun
from linesim.tui.widgets import AMBER, CALLER, INK, QUIET, RED, badge, fitted

ALL_RUNS = ""
_KEYS = {
    "↑ ↓  j k": "select a call; also the page keys and the mouse",
    "enter": "give the call the whole screen, and back",
    "tab": "go to the transcript or the verdicts, to scroll them",
    "escape": "back to all calls, following the live ones",
    "l": "listen, or stop listening",
    "h": "hang the call up",
    "b": "only the broken calls, and back",
    "r": "place the call again, with the same line and seed",
    "p": "past runs",
    "x": "stop the call's whole run",
    "q": "close this screen: runs go on",
}


def keys(*pairs: tuple[str, str]) -> Text:
    return Text("  ").join(Text.assemble((key, f"bold {CALLER}"), (f" {what}", QUIET)) for key, what in pairs)


class Question(ModalScreen[bool]):
    """Only `y` agrees, so that a stray Enter costs nothing."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("y", "dismiss(True)"),
        Binding("n,escape,q", "dismiss(False)"),
    ]

    def __init__(self, question: str, consequence: str) -> None:
        super().__init__()
        self._text = Text.assemble(
            (question, f"bold {INK}"), "\n", (consequence, QUIET), "\n\n", keys(("y", "yes"), ("n", "no"))
        )

    def compose(self) -> ComposeResult:
        yield Static(self._text, classes="dialog")


class HelpDialog(ModalScreen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,q,question_mark,enter", "dismiss")]

    def compose(self) -> ComposeResult:
        table = Table.grid(padding=(0, 2))
        for key, what in _KEYS.items():
            table.add_row(Text(key, f"bold {CALLER}"), Text(what, INK))
        table.add_row()
        table.add_row(Text("╵ ╹ ▀", RED), Text("packets lost there: some, 15% or more, half or more", QUIET))
        table.add_row(Text.assemble(("word", MISSED)), Text("said, and not heard", QUIET))
        table.add_row(Text.assemble(("word", MISHEARD)), Text("heard, and not said", QUIET))
        table.add_row(
            Text("ours", QUIET), Text("what linesim's own recogniser made of the same audio", QUIET)
        )
        yield Static(table, classes="dialog")


class RunPicker(ModalScreen[str | None]):
    """Gives the name of a run, or `ALL_RUNS`."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,q,p", "dismiss(None)")]

    def __init__(self, runs: Sequence[ListedRun]) -> None:
        super().__init__()
        self._runs = runs

    def compose(self) -> ComposeResult:
        options = OptionList(
            Text("● all runs in progress", CALLER), *map(_run_line, self._runs), classes="dialog"
        )
        options.border_title = Text("Runs", "bold")
        options.border_subtitle = keys(("enter", "open"), ("escape", "back"))
        options.highlighted = min(len(self._runs), 1)
        yield options

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self.dismiss(self._runs[event.option_index - 1].name if event.option_index else ALL_RUNS)


def _run_line(run: ListedRun) -> Text:
    if run.running:
        standing = Text("● running", CALLER)
    elif run.verdict is None or run.interrupted:
        standing = Text("? interrupted" if run.interrupted else "? unfinished", AMBER)
    else:
        standing = badge(run.verdict)
    return Text(" ").join(
        [
            fitted(standing, 14),
            fitted(Text(f"{run.started.astimezone():%d %b %H:%M}" if run.started else "", INK), 13),
            fitted(Text(one_line(run.kind), QUIET), 8),
            fitted(Text("" if run.calls is None else pluralise(run.calls, "call"), QUIET), 11, right=True),
            Text(f" {one_line(run.label or run.id)}", INK if run.label else QUIET),
        ]
    )

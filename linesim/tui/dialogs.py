"""The dialogs: a confirmation, the help and the list of runs."""

from collections.abc import Mapping
from typing import ClassVar

from rich.table import Table
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import ModalScreen
from textual.widgets import OptionList, Static

from linesim.daemon.responses import RunInfo
from linesim.formatting import pluralise
from linesim.reports.text import one_line
from linesim.tui.theme import (
    AMBER,
    CALLER,
    MISHEARD,
    MISSED,
    MUTED,
    RED,
    TEXT,
)
from linesim.tui.widgets import (
    badge,
    fitted,
)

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


def draw_keys(*pairs: tuple[str, str]) -> Text:
    return Text("  ").join(Text.assemble((key, f"bold {CALLER}"), (f" {what}", MUTED)) for key, what in pairs)


class ConfirmDialog(ModalScreen[bool]):
    """Asks for confirmation. Only `y` confirms, so that a stray Enter costs nothing."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("y", "dismiss(True)"),
        Binding("n,escape,q", "dismiss(False)"),
    ]

    def __init__(self, question: str, consequence: str) -> None:
        super().__init__()
        self._text = Text.assemble(
            (question, f"bold {TEXT}"),
            "\n",
            (consequence, MUTED),
            "\n\n",
            draw_keys(("y", "yes"), ("n", "no")),
        )

    def compose(self) -> ComposeResult:
        yield Static(self._text, classes="dialog")


class HelpDialog(ModalScreen[None]):
    """Explains the keys and the signs."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,q,question_mark,enter", "dismiss")]

    def compose(self) -> ComposeResult:
        table = Table.grid(padding=(0, 2))
        for key, what in _KEYS.items():
            table.add_row(Text(key, f"bold {CALLER}"), Text(what, TEXT))
        table.add_row()
        table.add_row(Text("╵ ╹ ▀", RED), Text("packets lost there: some, 15% or more, half or more", MUTED))
        table.add_row(Text.assemble(("word", MISSED)), Text("said, and not heard", MUTED))
        table.add_row(Text.assemble(("word", MISHEARD)), Text("heard, and not said", MUTED))
        table.add_row(
            Text("ours", MUTED), Text("what linesim's own recogniser made of the same audio", MUTED)
        )
        yield Static(table, classes="dialog")


class RunPicker(ModalScreen[str | None]):
    """Lets the user pick a run. Its result is the run's name, or `ALL_RUNS`."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,q,p", "dismiss(None)")]

    def __init__(self, runs: Mapping[str, RunInfo]) -> None:
        super().__init__()
        self._runs = runs

    def compose(self) -> ComposeResult:
        options = OptionList(
            Text("● all runs in progress", CALLER), *map(_run_line, self._runs.values()), classes="dialog"
        )
        options.border_title = Text("Runs", "bold")
        options.border_subtitle = draw_keys(("enter", "open"), ("escape", "back"))
        options.highlighted = min(len(self._runs), 1)
        yield options

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self.dismiss([ALL_RUNS, *self._runs][event.option_index])


def _run_line(run: RunInfo) -> Text:
    label = run.label or run.schedule
    if run.state in ("queued", "running"):
        status = Text("● running", CALLER)
    elif run.state == "cancelled" or (run.state == "interrupted" and run.finished):
        status = Text("? interrupted", AMBER)
    elif run.verdict is None:
        status = Text("? unfinished", AMBER)
    else:
        status = badge(run.verdict)
    return Text(" ").join(
        [
            fitted(status, 14),
            fitted(Text(f"{run.started.astimezone():%d %b %H:%M}" if run.started else "", TEXT), 13),
            fitted(Text(one_line(run.kind or ""), MUTED), 8),
            fitted(Text(pluralise(run.placed, "call") if run.kind else "", MUTED), 11, right=True),
            Text(f" {one_line(label or run.id)}", TEXT if label else MUTED),
        ]
    )

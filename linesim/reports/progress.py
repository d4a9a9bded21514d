"""What each live call is doing: a line that keeps changing on a terminal, and plain lines in a log."""

from rich.console import Console, Group
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from linesim.record.events import Event
from linesim.reports.text import one_line

_STATES = {
    "planned": "dialling",
    "ringing": "ringing",
    "answered": "waiting for the greeting",
    "caller_speaks": "step {step}",
    "ended": "transcribing",
}
_MOST_SHOWN = 8


class Progress:
    def __init__(self, console: Console, total: int, *, announce: bool) -> None:
        """`announce`: whether calls are slow enough for a log to say when each begins."""
        self._console, self._total, self._announce = console, total, announce
        self._started = 0
        self._calls: dict[str, tuple[str, str]] = {}
        self._spinner = Spinner("dots")
        self.live = Live(console=console, transient=True, refresh_per_second=4, get_renderable=self._render)

    def event(self, event: Event) -> None:
        if event.type == "planned":
            self._started += 1
            name = one_line(event.facts["name"])
            self._calls[event.call_id] = (name, "")
            if self._announce and not self._console.is_terminal:
                self._console.print(
                    Text(f"calling     {name} ({self._started} of {self._total})"), soft_wrap=True
                )
        if event.type == "judged":
            self._calls.pop(event.call_id, None)
        elif event.type in _STATES and event.call_id in self._calls:
            self._calls[event.call_id] = (
                self._calls[event.call_id][0],
                _STATES[event.type].format(**event.facts),
            )

    def _render(self) -> Group:
        calls = list(self._calls.values())
        if not self._console.is_terminal or not calls:
            return Group()
        self._spinner.text = Text(f"{self._started - len(calls)} of {self._total} calls done", "dim")
        return Group(
            self._spinner, *(Text(f"  {name}: {state}", "dim") for name, state in calls[:_MOST_SHOWN])
        )

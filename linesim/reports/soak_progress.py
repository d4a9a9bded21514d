"""A soak while it goes on: its totals, and its first failures as they come."""

from typing import Any

from rich.console import Console
from rich.live import Live
from rich.text import Text

from linesim.record.call import CallSummary
from linesim.record.events import Event
from linesim.reports.console import badge
from linesim.reports.soak import with_interval
from linesim.reports.soak_notes import WORTH_SAYING_S, time_in_words
from linesim.reports.text import one_line, title, troubles
from linesim.runs.soak.counts import is_unlistened

_MOST_SHOWN = 10
_LOG_EVERY_S, _LOG_EVERY_SHARE = 15, 0.1
"""A log gets a line whenever the soak is a tenth older, so that a night fills no more than a page."""


class SoakProgress:
    def __init__(self, console: Console) -> None:
        self._console = console
        self._shown = dict.fromkeys(("broken", "not_judged"), 0)
        self._next_log_s = float(_LOG_EVERY_S)
        self._warned = False
        self.live = Live(Text(), console=console, transient=True, auto_refresh=False)

    def event(self, event: Event) -> None:
        if event.type != "soak":
            return
        facts = event.facts
        if not self._warned and (facts["missed"] or facts["waited_for_judging_s"] >= WORTH_SAYING_S):
            self._warned = True
            self._print(Text("warning: linesim is not keeping up the load that was asked for", "yellow"))
        if self._console.is_terminal:
            self.live.update(_totals(facts), refresh=self.live.is_started)
        elif facts["elapsed_s"] >= self._next_log_s:
            self._next_log_s = facts["elapsed_s"] + max(_LOG_EVERY_S, facts["elapsed_s"] * _LOG_EVERY_SHARE)
            self._print(_totals(facts))

    def call(self, call: CallSummary) -> None:
        if call.verdict not in self._shown or is_unlistened(call):
            return
        self._shown[call.verdict] += 1
        if self._shown[call.verdict] <= _MOST_SHOWN:
            why = next((f": {title(check)}: {check.reason}" for check in troubles(call)), "")
            self._print(Text.assemble(badge(call.verdict), one_line(call.id + why)))
        elif self._shown[call.verdict] == _MOST_SHOWN + 1:
            self._print(
                Text.assemble(badge(call.verdict), ("more, which are only counted from here on", "dim"))
            )

    def _print(self, text: Text) -> None:
        self._console.print(text, soft_wrap=True)


def _totals(facts: dict[str, Any]) -> Text:
    calls = f"{facts['placed']:,} placed, {facts['live']} live, {facts['held']:,} held, {facts['broken']:,} broken"
    doubts = f", {facts['not_judged']:,} not judged" if facts["not_judged"] else ""
    rate = with_interval(facts["rate"], facts["low"], facts["high"])
    return Text(f"{time_in_words(facts['elapsed_s'])}: {calls}{doubts}; failure rate {rate}", "dim")

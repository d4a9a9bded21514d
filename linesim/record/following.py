"""Reads a run's events from its folder, while it goes on or after. A reader can never hold a call up."""

import contextlib
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, get_args

from pydantic_core import from_json

from linesim.errors import LinesimError
from linesim.record.call import Verdict
from linesim.record.control import is_running
from linesim.record.events import Event, judged
from linesim.record.store import EVENTS, call_folder
from linesim.record.stored import open_head, open_run

_VERDICTS = get_args(Verdict)


class _Tail:
    def __init__(self, path: Path, call_id: str = "") -> None:
        self._path, self._call_id, self._read = path, call_id, 0

    def events(self, having: bytes = b"") -> list[Event]:
        """Those since the last time. A line that is half written waits, and a damaged one is passed over."""
        events = []
        with contextlib.suppress(OSError), self._path.open("rb") as file:
            file.seek(self._read)
            for line in file:
                if not line.endswith(b"\n"):
                    break
                self._read += len(line)
                if having in line:
                    with contextlib.suppress(ValueError, LookupError, AttributeError, RecursionError):
                        if _is_whole(event := Event.from_line(_parsed(line), self._call_id)):
                            events.append(event)
        return events


def _is_whole(event: Event) -> bool:
    """Whether a line that is JSON also has what the readers of its type rely on."""
    texts, facts = [event.type, event.call_id], event.facts
    if event.type in ("planned", "judged"):
        texts += [event.call_id or None, facts.get("name"), facts.get("agent"), facts.get("line")]
    if event.type == "judged":
        texts += [facts["verdict"] if facts["verdict"] in _VERDICTS else None, facts["reason"] or ""]
    return all(isinstance(text, str) for text in texts) and isinstance(event.at_ms, int | float | None)


def _parsed(line: bytes) -> Any:
    try:
        return from_json(line)
    except ValueError:  # it is several times as quick, but refuses half a surrogate pair
        return json.loads(line)


def _tail_of(folder: Path, call_id: str) -> _Tail:
    return _Tail(call_folder(folder, call_id) / EVENTS, call_id)


class Follower:
    def __init__(self, folder: Path, past_calls: bool = False) -> None:
        """Without `past_calls`, a call that is over already gives only what the journal has of it."""
        self.over = False
        """Whether the run has ended or died, and all its events have been given."""
        self._folder, self._journal = folder, _Tail(folder / EVENTS)
        self._live: dict[str, _Tail] = {}
        self._catching_up = not past_calls

    def poll(self) -> list[Event]:
        self.over = (self._folder / "run.json").exists() and not is_running(self._folder)
        entries = self._journal.events()
        past = {each.call_id for each in entries if self._catching_up and each.type == "judged"}
        self._catching_up = False
        events = [event for entry in entries for event in self._unfolded(entry, entry.call_id in past)]
        return events + [event for call_id in list(self._live) for event in self._of_call(call_id)]

    def _unfolded(self, entry: Event, is_past: bool) -> Iterator[Event]:
        if is_past or not entry.call_id:
            yield entry
        elif entry.type == "planned":
            self._live[entry.call_id] = _tail_of(self._folder, entry.call_id)
        elif entry.call_id in self._live:
            yield from self._of_call(entry.call_id)
            if self._live.pop(entry.call_id, None) is not None:  # its own file has gone
                yield entry

    def _of_call(self, call_id: str) -> list[Event]:
        events = self._live[call_id].events()
        if any(event.type == "judged" for event in events):
            del self._live[call_id]
        return events


def call_events(folder: Path, call_id: str) -> list[Event]:
    return _tail_of(folder, call_id).events()


def listed_calls(folder: Path) -> list[dict[str, Any]]:
    """The run's finished calls in brief, each as it was last judged."""
    if (folder / EVENTS).exists():
        calls = _in_brief(_Tail(folder / EVENTS).events(b'"judged"'))
        if not _disagrees_with_record(folder, len(calls)):
            return calls
    return _in_brief(map(judged, open_run(folder).calls))


def _disagrees_with_record(folder: Path, calls: int) -> bool:
    """Whether the journal of a finished run has lost calls, or gained some, by damage."""
    with contextlib.suppress(LinesimError):
        run = open_head(folder)
        return run.finished is not None and run.placed != calls
    return False


def _in_brief(events: Iterable[Event]) -> list[dict[str, Any]]:
    last = {event.call_id: event.facts for event in events if event.type == "judged"}
    return [
        {"call": call_id} | {name: value for name, value in facts.items() if name != "checks"}
        for call_id, facts in last.items()
    ]

"""What a soak keeps of each call beside its record: its moment, and the command that replays it."""

import contextlib
import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from linesim.record.call import CallSummary
from linesim.record.soak import FAILURES_FILE
from linesim.record.store import writing
from linesim.runs.soak.moment import Moment
from linesim.runs.soak.tally import failure_of
from linesim.userfiles.private import private_opener

_FILE = "soak.jsonl"


def list_call(folder: Path, call: CallSummary, moment: Moment, replay: str | None) -> None:
    row = {"call": call.id, **asdict(moment), "replay": replay}
    _append(folder / _FILE, json.dumps(row) + "\n")
    if call.verdict == "broken":
        _append(folder / FAILURES_FILE, failure_entry(call, replay))


def failure_entry(call: CallSummary, replay: str | None) -> str:
    failure = failure_of(call, replay)
    lines = [
        f"# {call.id}: {', '.join(failure.kinds)}: {failure.reason}",
        replay or "# it cannot be replayed",
    ]
    return "".join("".join(each if each.isprintable() else " " for each in line) + "\n" for line in lines)


def listed(folder: Path) -> Iterator[tuple[str, Moment, str | None]]:
    """A damaged line is passed over."""
    with contextlib.suppress(OSError), (folder / _FILE).open("rb") as file:
        for line in file:
            with contextlib.suppress(ValueError, LookupError, TypeError, RecursionError, OverflowError):
                row = json.loads(line)
                at_s, latencies_ms = (
                    round(float(row["at_s"]) * 1000) / 1000,
                    list(map(int, row["latencies_ms"])),
                )
                moment = Moment(at_s, int(row["at_once"]), latencies_ms)
                yield str(row["call"]), moment, row["replay"] and str(row["replay"])


def _append(path: Path, text: str) -> None:
    with writing(path), open(path, "a", encoding="utf-8", opener=private_opener) as file:
        file.write(text)

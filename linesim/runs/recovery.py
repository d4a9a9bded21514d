"""Closes a run whose process died. What had finished stays whole, and what was cut is marked interrupted."""

import contextlib
from datetime import UTC, datetime
from pathlib import Path

from linesim.errors import LinesimError
from linesim.judges.panel import judge
from linesim.record.call import CallRecord, Stop
from linesim.record.control import holding, is_running
from linesim.record.events import judged
from linesim.record.following import listed_calls
from linesim.record.run import Run
from linesim.record.store import BEGUN, EVENTS, RunStore
from linesim.record.stored import open_call, open_head
from linesim.runs.ledger import Ledger, ended


def recover(store: RunStore) -> Run:
    """Returns the run without its calls. One that has finished, or is still going on, is left as it is."""
    run, journal = open_head(store.folder), store.folder / EVENTS
    if run.finished is not None or not journal.exists() or is_running(store.folder):
        return run
    with holding(store.folder):
        if (run := open_head(store.folder)).finished is None:
            run.finished = datetime.fromtimestamp(journal.stat().st_mtime, UTC)
            _close(run, store)
    return run


def _close(run: Run, store: RunStore) -> None:
    ledger, told = Ledger(run, store), {call["call"] for call in listed_calls(store.folder)}
    store.end_line("")
    for folder in (store.folder / "calls").glob("*"):
        with contextlib.suppress(_Unopened):
            record = _record_in(folder, store)
            ledger.add(record, round(record.started.timestamp() * 1e6))
            if record.id not in told:
                store.end_line(record.id)
                store.append(judged(record))
    if run.kind in ("soak", "margin"):  # whose verdict is not the worst of their calls'
        ledger.conclude = lambda run: setattr(run, "verdict", "not_judged")
    ledger.close(interrupted=True)
    store.append(ended(run))


class _Unopened(Exception):
    pass


def _record_in(folder: Path, store: RunStore) -> CallRecord:
    with contextlib.suppress(LinesimError):
        return open_call(folder)
    try:
        record = open_call(folder, BEGUN)
    except LinesimError:  # it died before the call had a record, and so before it dialled
        raise _Unopened from None
    record.stopped = Stop(cause="interrupted", reason="linesim was stopped during the call")
    if (recording := store.recording_of(record.id)).is_file():
        record.recording = recording.relative_to(store.folder).as_posix()
    judge(record)
    return store.save_call(record)

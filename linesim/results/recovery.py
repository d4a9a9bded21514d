"""Closes a run whose process died. Its finished calls are kept, and the others are marked as interrupted."""

import contextlib
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from linesim.config.project import Project
from linesim.errors import LinesimError
from linesim.record.call import CallRecord, Stop
from linesim.record.control import hold_journal, in_use, is_running
from linesim.record.events import judged
from linesim.record.pins import has_pins
from linesim.record.reader import find_run, finished_calls, open_call, open_run_header
from linesim.record.run import Run
from linesim.record.store import BEGUN, EVENTS, RunStore, StoreError
from linesim.record.writer import RunWriter


@contextlib.contextmanager
def use_run(project: Project, name: str) -> Iterator[Path]:
    """Yield the folder of the named run, recovered if its process died, and keep it from being pruned."""
    with in_use(folder := find_run(project.folder, name)):
        open_and_recover(folder, project)
        yield folder


def open_and_recover(folder: Path, project: Project) -> Run:
    """Return the run without its calls. If its process died, close it first."""
    run = open_run_header(folder)
    if run.finished is not None:
        return run
    try:
        with in_use(folder):
            return recover_run(RunStore(folder, project.secrets))
    except StoreError:  # A run on a full or read-only disk can still be shown.
        return run


def recover_run(store: RunStore) -> Run:
    """Return the run without its calls. A run that has finished, or is still going on, is left as it is."""
    run, journal = open_run_header(store.folder), store.folder / EVENTS
    if run.finished is not None or not journal.exists() or is_running(store.folder):
        return run
    with hold_journal(store.folder):
        if (run := open_run_header(store.folder)).finished is None:
            run.finished = datetime.fromtimestamp(journal.stat().st_mtime, UTC)
            _close(run, store)
    return run


def _close(run: Run, store: RunStore) -> None:
    writer, in_journal = RunWriter(run, store), {call["call"] for call in finished_calls(store.folder)}
    store.end_line("")
    for folder in (store.folder / "calls").glob("*"):
        if (record := _recover_call(folder, store)) is None:
            continue
        writer.add(record.summary(), round(record.started.timestamp() * 1e6))
        if record.id not in in_journal:
            store.end_line(record.id)
            store.append(judged(record))
    if run.kind in ("soak", "margin", "explore"):  # Its verdict is not the worst of its calls' verdicts.
        writer.conclude = lambda run: setattr(run, "verdict", "not_judged")
    writer.close(interrupted=True)


def _recover_call(folder: Path, store: RunStore) -> CallRecord | None:
    """Return the call's record, or None if the process died before it had one, and so before it dialled."""
    from linesim.judges.evaluator import apply_rules  # The judges are too slow to import for `runs list`.

    with contextlib.suppress(LinesimError):
        return open_call(folder)
    try:
        record = open_call(folder, BEGUN)
    except LinesimError:
        return None
    record.stopped = Stop(cause="interrupted", reason="linesim was stopped during the call")
    if has_pins(record):  # Where the recording has them is not known.
        store.recording_of(record.id).unlink(missing_ok=True)
    if (recording := store.recording_of(record.id)).is_file():
        record.recording = recording.relative_to(store.folder).as_posix()
    apply_rules(record)
    return store.save_call(record)

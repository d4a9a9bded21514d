"""Closes a run whose process died. What had finished stays whole, and what was cut is marked interrupted.

Lists stored runs and their calls. It reads no call's record, so that thousands take no time.
"""

import contextlib
import os
import sys
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from linesim.config.project import Project
from linesim.errors import LinesimError
from linesim.judges.evaluator import apply_rules
from linesim.record.call import CallRecord, Stop
from linesim.record.control import hold_journal, in_use, is_running
from linesim.record.events import judged
from linesim.record.reader import (
    CLOCK_TOLERANCE,
    find_run,
    finished_calls,
    open_call,
    open_run_header,
    run_folders,
)
from linesim.record.run import Run
from linesim.record.store import BEGUN, EVENTS, RunStore
from linesim.record.writer import RunWriter
from linesim.reports.text import one_line, pluralise, verdict_text

_COLOURS = {"held": "32", "broken": "1;31", "not judged": "33", "running": "36", "damaged": "33"}


def recover_run(store: RunStore) -> Run:
    """Returns the run without its calls. One that has finished, or is still going on, is left as it is."""
    run, journal = open_run_header(store.folder), store.folder / EVENTS
    if run.finished is not None or not journal.exists() or is_running(store.folder):
        return run
    with hold_journal(store.folder):
        if (run := open_run_header(store.folder)).finished is None:
            run.finished = datetime.fromtimestamp(journal.stat().st_mtime, UTC)
            _close(run, store)
    return run


def _close(run: Run, store: RunStore) -> None:
    writer, told = RunWriter(run, store), {call["call"] for call in finished_calls(store.folder)}
    store.end_line("")
    for folder in (store.folder / "calls").glob("*"):
        with contextlib.suppress(_Unopened):
            record = _record_in(folder, store)
            writer.add(record.summary(), round(record.started.timestamp() * 1e6))
            if record.id not in told:
                store.end_line(record.id)
                store.append(judged(record))
    if run.kind in ("soak", "margin"):  # whose verdict is not the worst of their calls'
        writer.conclude = lambda run: setattr(run, "verdict", "not_judged")
    writer.close(interrupted=True)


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
    apply_rules(record)
    return store.save_call(record)


def print_runs(name: str | None, with_calls: bool) -> None:
    project = Project.find()
    folders = run_folders(project.folder) if name is None else [find_run(project.folder, name)]
    for folder in folders:
        try:
            sys.stdout.writelines([_about(folder, project), *(_calls(folder) if with_calls or name else ())])
        except LinesimError as error:
            if name is not None:
                raise
            sys.stdout.write(_row("damaged", folder.name, str(error)))
    if not folders:
        print("There are no runs yet. `linesim test` makes one.")


def open_and_recover(folder: Path, project: Project) -> Run:
    """The run without its calls. If its process died, it is closed first."""
    run = open_run_header(folder)
    if run.finished is not None:
        return run
    from linesim.record.store import RunStore, StoreError

    try:
        with in_use(folder):
            return recover_run(RunStore(folder, project.secrets))
    except StoreError:  # on a disk that is full or read-only, it can still be looked at
        return run


def _about(folder: Path, project: Project) -> str:
    run = open_and_recover(folder, project)
    state = "running" if run.finished is None and is_running(folder) else verdict_text(run.verdict)
    facts = [run.id, "" if run.kind == "test" else run.kind, pluralise(run.placed or 0, "call")]
    if run.interrupted:
        facts.append("interrupted")
    if run.started.astimezone(UTC) > datetime.now(UTC) + CLOCK_TOLERANCE:
        facts.append("dated in the future")
    return _row(state, *facts, run.label or "")


def _calls(folder: Path) -> Iterator[str]:
    for call in finished_calls(folder):
        yield "  " + _row(verdict_text(call["verdict"]), call["call"], call["line"], call["reason"] or "")


def _row(state: str, *facts: str) -> str:
    badge = f"{state:<12}"
    if (
        state in _COLOURS and sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    ):  # rich takes seconds for so many
        badge = f"\x1b[{_COLOURS[state]}m{badge}\x1b[0m"
    return badge + "  ".join(one_line(fact) for fact in facts if fact) + "\n"

"""Merges the shards of a suite into one run. The shards are only read, and no path in them is followed."""

import shutil
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

from linesim.config.project import Project
from linesim.config.spec import Shard
from linesim.errors import LinesimError
from linesim.record import events
from linesim.record.call import CallRecord, CallSummary, EarlierVerdict
from linesim.record.control import hold_journal
from linesim.record.quarantine import count_held_in_a_row
from linesim.record.reader import open_call, open_run
from linesim.record.run import Run, worst
from linesim.record.shard import SuiteDigest
from linesim.record.store import CALL_ID, EVENTS, RunStore, new_run_id, writing
from linesim.record.writer import run_ended, run_started
from linesim.runs.runner import run_store

_MAX_NAMED = 5


@dataclass(frozen=True)
class StoredShard:
    """A shard that ran to its end."""

    folder: Path
    run: Run
    shard: Shard
    suite: SuiteDigest

    @classmethod
    def open(cls, folder: Path) -> Self:
        """Raise `LinesimError` for a run that is no shard, or that did not place all of its calls."""
        run = open_run(_inside(folder, "run.json").parent)
        if (shard := run.setup.shard) is None:
            raise LinesimError(f"{folder} is not a shard. Only runs made with --shard can be merged.")
        if run.finished is None or run.interrupted or run.error is not None or run.suite is None:
            state = "has not finished" if run.finished is None else "was interrupted"
            raise LinesimError(
                f"Shard {shard} ({folder}) {state}. Run that shard again, and merge its new run."
            )
        return cls(folder, run, shard, run.suite)

    def __str__(self) -> str:
        return f"{self.shard} ({self.folder})"

    def open_call(self, call: CallSummary) -> CallRecord:
        """Return a call's record. It names a recording only if that is in the call's own folder."""
        if not CALL_ID.fullmatch(call.id):
            raise LinesimError(f'Shard {self} is damaged: "{call.id[:80]}" is not the id of a call.')
        record = open_call(_inside(self.folder, "calls", call.id, "call.json").parent)
        if (record.id, record.case_key, record.verdict) != (call.id, call.case_key, call.verdict):
            raise LinesimError(f"Shard {self} is damaged: run.json and call.json disagree on {call.id}.")
        _inside(self.folder, "calls", call.id, EVENTS)
        has_audio = _inside(self.folder, "calls", call.id, "call.wav").is_file()
        record.recording = f"calls/{call.id}/call.wav" if has_audio else None
        return record


def merge_shards(
    project: Project, folders: Sequence[Path], out: Path | None = None, label: str | None = None
) -> RunStore:
    """Store the shards as one run. Raise `LinesimError`, and store nothing, unless they make one whole suite."""
    shards = sorted(map(StoredShard.open, folders), key=lambda each: each.shard)
    _check_complete(shards)
    for other in shards[1:]:
        _check_same_suite(shards[0], other)
    _check_cases(shards)
    run = _merged_run(shards, label)
    store = run_store(project, run.id, out)
    for each in shards:
        if store.folder.resolve().is_relative_to(each.folder.resolve()):
            raise LinesimError(f"The merged run would be inside shard {each}. Give --out another folder.")
        for call in each.run.calls:
            each.open_call(call)
    is_new = not store.folder.exists()
    store.create()
    try:
        _write(run, shards, store, project.folder)
    except BaseException:
        if is_new:
            shutil.rmtree(store.folder, ignore_errors=True)
        raise
    return store


def _inside(folder: Path, *names: str) -> Path:
    """Return a path in a shard. A link could lead out of it, and reading a pipe or a device might never end."""
    path = folder
    for name in names:
        path /= name
        if path.is_symlink() or (path.exists() and not path.is_file() and not path.is_dir()):
            raise LinesimError(f"{path} is a link or a device, which no run has. Download that shard again.")
    return path


def _check_complete(shards: Sequence[StoredShard]) -> None:
    first, by_number = shards[0], dict[int, StoredShard]()
    for each in shards:
        if each.shard.total != first.shard.total:
            raise LinesimError(
                f"Shards {first} and {each} split the suite differently. Give the shards of one run."
            )
        if (same := by_number.setdefault(each.shard.number, each)) is not each:
            raise LinesimError(
                f"Shard {each.shard} is given twice: {same.folder} and {each.folder}. Give it once."
            )
    total = first.shard.total
    if missing := [f"{number}/{total}" for number in range(1, total + 1) if number not in by_number]:
        subject = f"Shard {missing[0]} is" if len(missing) == 1 else f"Shards {_listed(missing)} are"
        raise LinesimError(f"{subject} missing. Give all {total} shards, also those that had no call.")


def _check_same_suite(first: StoredShard, other: StoredShard) -> None:
    differences = _differing(first.suite.conditions, other.suite.conditions)
    if goldens := _differing(first.suite.goldens, other.suite.goldens):
        differences.append(f"goldens ({_listed(goldens)})")
    if differences:
        raise LinesimError(
            f"Shards {first} and {other} differ in their {_listed(differences)}. "
            "Run every shard with the same files and options."
        )


def _check_cases(shards: Sequence[StoredShard]) -> None:
    owners: dict[object, StoredShard] = {}
    for each in shards:
        results, calls = each.run.results, each.run.calls
        items = [(result.case_key, result.name) for result in results]
        for item, name in (*items, *((call.id, call.id) for call in calls)):
            if item in owners:
                raise LinesimError(f'Shards {owners[item]} and {each} both have "{name}". Run them again.')
            owners[item] = each
        placed = Counter(call.case_key for call in calls if call.retry_of is None)
        if placed.keys() - {result.case_key for result in results} or any(
            placed[result.case_key] < result.calls for result in results
        ):
            raise LinesimError(f"Shard {each} is damaged: its calls do not match its results. Run it again.")
    if (found := sum(len(each.run.results) for each in shards)) != (expected := shards[0].suite.cases):
        raise LinesimError(f"The shards have {found:,} of the suite's {expected:,} results. Run them again.")


def _differing(first: dict[str, str], second: dict[str, str]) -> list[str]:
    return [name for name in first | second if first.get(name) != second.get(name)]


def _listed(names: Sequence[str]) -> str:
    rest = f" and {len(names) - _MAX_NAMED:,} more" if len(names) > _MAX_NAMED else ""
    return ", ".join(names[:_MAX_NAMED]) + rest


def _merged_run(shards: Sequence[StoredShard], label: str | None) -> Run:
    """Return the run with its results in the order of the goldens. Its verdict is not yet worked out."""
    runs, places = [each.run for each in shards], {name: n for n, name in enumerate(shards[0].suite.goldens)}
    results = (result for run in runs for result in run.results)
    return Run(
        id=new_run_id(datetime.now(UTC)),
        label=label or (runs[0].label if len({run.label for run in runs}) == 1 else None),
        started=min(run.started.astimezone(UTC) for run in runs),
        finished=max((run.finished or run.started).astimezone(UTC) for run in runs),
        seed=runs[0].seed,
        pass_rate=runs[0].pass_rate,
        setup=runs[0].setup.changed(shard=None),
        results=sorted(results, key=lambda result: (places.get(result.name, 0), result.case_key)),
        voices=runs[0].voices,
        blames=[blame.model_copy(update={"folder": None}) for run in runs for blame in run.blames],
        merged=[run.id for run in runs],
        earlier=_earlier_verdict(runs),
    )


def _earlier_verdict(runs: Sequence[Run]) -> list[EarlierVerdict]:
    """Return the verdict that the shards had when they ran, if any was judged again since."""
    if not (times := [run.earlier[0].until.astimezone(UTC) for run in runs if run.earlier]):
        return []
    verdict = worst(run.earlier[0].verdict if run.earlier else run.verdict for run in runs)
    return [EarlierVerdict(until=min(times), verdict=verdict)]


def _write(run: Run, shards: Sequence[StoredShard], store: RunStore, project: Path) -> None:
    """Write run.json last, so that a merge that is cut off leaves no run that could be taken for a whole one."""
    places = {result.case_key: place for place, result in enumerate(run.results)}
    calls = [(call, each) for each in shards for call in each.run.calls]
    calls.sort(key=lambda pair: (pair[0].iteration, places[pair[0].case_key]))
    with hold_journal(store.folder):
        store.append(run_started(run, sum(result.calls for result in run.results)))
        for call, each in calls:
            store.begin_call(call.id)
            record = store.save_call(each.open_call(call))
            store.append(events.planned(record))
            store.append(events.judged(record))
            for name in (EVENTS, "call.wav"):
                if (source := each.folder / "calls" / call.id / name).is_file():
                    with writing(store.folder):
                        shutil.copyfile(source, store.folder / "calls" / call.id / name)
            run.calls.append(record.summary())
        run.work_out_verdict({result.case_key: result.calls for result in run.results})
        count_held_in_a_row(run, project)
        store.save_run(run)
        store.append(run_ended(run))

"""Judges a stored run again, without calling. The verdicts that it had are kept."""

from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path

from linesim.errors import LinesimError, suggest_name
from linesim.judges.completion import fail_refused_call
from linesim.judges.evaluator import Evaluator
from linesim.record.call import CallRecord, EarlierVerdict
from linesim.record.events import judged
from linesim.record.run import Run, worst
from linesim.record.soak import FAILURES_FILE
from linesim.record.store import EVENTS, RunStore, write_atomically
from linesim.runs.cases import with_defaults
from linesim.runs.modes.soak.verdict import recount
from linesim.scenarios.expect import Budgets
from linesim.scenarios.golden import Golden
from linesim.scenarios.load import load_goldens


def goldens_to_judge_by(paths: Sequence[Path], records: Sequence[CallRecord]) -> dict[str, Golden]:
    """Loads the goldens at `paths`, by name. Raises `LinesimError` if they do not fit the run's calls."""
    called = {record.name for record in records if record.persona is None}
    for path in paths:
        names = [found.golden.name for found in load_goldens([path])]
        if called.isdisjoint(names):
            raise LinesimError(
                f"No golden in {path} has the name of one that this run called, so nothing would be judged by it. "
                f'It has "{names[0]}". {suggest_name(names[0], called)}'
            )
    goldens = {found.golden.name: found.golden for found in load_goldens(paths)}
    unmatched, uncalled = sorted(called - goldens.keys()), sorted(goldens.keys() - called)
    if unmatched and uncalled:
        raise LinesimError(
            f'The run called "{unmatched[0]}", which these goldens lack, and never called "{uncalled[0]}". '
            "If a golden was renamed, run it again. Otherwise give --goldens only the files that the run used."
        )
    return goldens


def with_expectations(record: CallRecord, goldens: Mapping[str, Golden], budgets: Budgets) -> Golden:
    """The golden of that name as it is now, if there is one. It must still say what was said."""
    if record.name not in goldens or record.persona is not None:
        return record.golden
    golden, spoken = goldens[record.name], record.mode == "spoken"
    golden = golden if record.golden.audio else golden.as_recorded()
    newer = dict(
        with_defaults(golden, budgets if spoken else None, record.golden.main_language).variants()
    ).get(record.variant)
    if newer is None or _script(newer) != _script(record.golden):
        raise LinesimError(f'The steps of "{record.name}" have changed since the run. Run it again instead.')
    if not record.was_placed and (newer.draft, newer.spoken_only) != (
        record.golden.draft,
        record.golden.spoken_only,
    ):
        raise LinesimError(f'The run placed no call for "{record.name}". Run it again instead.')
    return newer


def _script(golden: Golden) -> object:
    return golden.history, [(step.action, step.text) for step in golden.input]


async def judge_again(
    run: Run,
    records: list[tuple[CallRecord, Golden]],
    jury: Evaluator,
    store: RunStore,
    on_call: Callable[[CallRecord], None],
) -> None:
    at, has_journal = datetime.now(UTC), (store.folder / EVENTS).exists()
    for index, (record, golden) in enumerate(records):
        if record.was_placed:
            record.earlier.append(EarlierVerdict(until=at, verdict=record.verdict, checks=record.checks))
            record.golden = golden
            await jury.judge(record)
            if run.kind == "soak":
                fail_refused_call(record)
        run.calls[index] = record.summary()
        stored = store.save_call(record)
        if has_journal and record.earlier and record.verdict != record.earlier[-1].verdict:
            store.append(judged(stored))
        on_call(stored)
    run.earlier.append(EarlierVerdict(until=at, verdict=run.verdict))
    unchanged = {
        record.id for record, _ in records if record.earlier and record.earlier[-1].verdict == record.verdict
    }
    run.blames = [blame for blame in run.blames if blame.call in unchanged]
    if run.soak is None:
        run.settle({result.cell: result.calls for result in run.results})
    else:
        write_atomically(store.folder / FAILURES_FILE, recount(run, store.folder), private=True)
    if run.baseline is not None:  # whose calls are not judged again, so the comparison stands
        run.verdict = worst([run.verdict, run.baseline.verdict])
    store.save_run(run)

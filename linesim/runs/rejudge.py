"""Judges a stored run again, without calling. The verdicts that it had are kept."""

from collections.abc import Callable, Mapping
from datetime import UTC, datetime

from linesim.errors import LinesimError
from linesim.judges.course import blame_refusal
from linesim.judges.jury import Jury
from linesim.record.call import CallRecord, Earlier
from linesim.record.events import judged
from linesim.record.run import Run, worst
from linesim.record.soak import FAILURES_FILE
from linesim.record.store import EVENTS, RunStore, write_whole
from linesim.runs.plan import with_defaults
from linesim.runs.soak.recount import recount
from linesim.scenarios.expect import Budgets
from linesim.scenarios.golden import Golden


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
    return newer


def _script(golden: Golden) -> object:
    return golden.history, [(step.action, step.text) for step in golden.input]


async def judge_again(
    run: Run,
    records: list[tuple[CallRecord, Golden]],
    jury: Jury,
    store: RunStore,
    on_call: Callable[[CallRecord], None],
) -> None:
    at, has_journal = datetime.now(UTC), (store.folder / EVENTS).exists()
    for index, (record, golden) in enumerate(records):
        if record.turns or record.verdict != "skipped":
            record.earlier.append(Earlier(until=at, verdict=record.verdict, checks=record.checks))
            record.golden = golden
            await jury.judge(record)
            if run.kind == "soak":
                blame_refusal(record)
        run.calls[index] = record.summary()
        stored = store.save_call(record)
        if has_journal and record.earlier and record.verdict != record.earlier[-1].verdict:
            store.append(judged(stored))
        on_call(stored)
    run.earlier.append(Earlier(until=at, verdict=run.verdict))
    unchanged = {
        record.id for record, _ in records if record.earlier and record.earlier[-1].verdict == record.verdict
    }
    run.blames = [blame for blame in run.blames if blame.call in unchanged]
    if run.soak is None:
        run.settle({result.cell: result.calls for result in run.results})
    else:
        write_whole(store.folder / FAILURES_FILE, recount(run, store.folder))
    if run.baseline is not None:  # whose calls are not judged again, so the comparison stands
        run.verdict = worst([run.verdict, run.baseline.verdict])
    store.save_run(run)

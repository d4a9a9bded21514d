"""Adds a stored soak up again: after its calls were judged anew, or where linesim died before it could."""

from pathlib import Path

from linesim.record.run import Run
from linesim.runs.soak.listing import failure_entry, listed
from linesim.runs.soak.moment import Moment
from linesim.runs.soak.tally import Tally
from linesim.runs.soak.verdict import conclude


def recount(run: Run, folder: Path) -> str:
    """Changes only `run`, which must have its calls. Returns what the file of failures should hold."""
    assert run.soak is not None
    rows = {call_id: (moment, replay) for call_id, moment, replay in listed(folder)}
    tally, entries = Tally(result.cell for result in run.results), []
    for call in run.calls:
        moment, replay = rows.get(call.id) or (
            Moment((call.started - run.started).total_seconds(), None),
            None,
        )
        tally.add(call, moment, replay)
        if call.verdict == "broken":
            entries.append(failure_entry(call, replay))
    conclude(run, run.soak, tally)
    return "".join(entries)

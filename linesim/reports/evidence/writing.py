"""Gathers the chosen calls' report and artifacts, and indexes them."""

import hashlib
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from linesim import __version__
from linesim.config.project import Project
from linesim.config.secrets import Secrets
from linesim.errors import LinesimError
from linesim.record.call import CallRecord, CallSummary
from linesim.record.run import Run
from linesim.record.store import call_folder, write_whole
from linesim.record.stored import open_call
from linesim.reports.evidence import summary
from linesim.reports.evidence.artifacts import write_call
from linesim.reports.evidence.folder import plain_files, replacing, users_files
from linesim.reports.evidence.index import INDEX, File, Index, IndexedRun
from linesim.reports.evidence.redacting import redacted_record, secrets_of
from linesim.reports.evidence.sources import Sources, sources_of
from linesim.reports.page.folder import AUDIO_BUDGET_MB, write_report
from linesim.reports.page.reading import whole_run, with_only
from linesim.reports.redaction import redacted_data, redaction_for
from linesim.reports.text import counted, one_line

MOST_CALLS = 200
_MOST_NAMED = 10


def write_evidence(
    run_folder: Path,
    out: Path,
    project: Project,
    calls: Sequence[str] = (),
    audio_budget_bytes: int = AUDIO_BUDGET_MB * 1_000_000,
) -> None:
    """Writes evidence into `out`, and prints what it holds. `calls` are ids or their starts: none means all."""
    others = users_files(out, run_folder)
    run, secrets = whole_run(run_folder), secrets_of(project)
    chosen = _chosen(run, calls)
    gathered = _gathered(run, chosen, run_folder, project, secrets)
    about = secrets.strike_all(run.model_dump(include={"id", "label", "verdict", "started"}))
    with replacing(out) as new:
        report = write_report(with_only(run, chosen), run_folder, new, secrets, audio_budget_bytes)
        indexed = [write_call(sources, new, secrets) for sources in _counted_off(gathered)]
        places = dict.fromkeys(others, out) | dict.fromkeys(plain_files(new), new)
        index = Index(
            evidence_format=1,
            linesim=__version__,
            run=IndexedRun(**about, calls=len(run.calls)),
            calls=indexed,
            files=[File.of(places[path], path) for path in sorted(places)],
        )
        data = index.model_dump_json(indent=2).encode() + b"\n"
        write_whole(new / INDEX, [data], private=True)
    print(*replace(report, page=out / report.page.name).lines(), sep="\n")
    print(*summary.lines(index, hashlib.sha256(data).hexdigest()), sep="\n")


def _chosen(run: Run, names: Sequence[str]) -> list[CallSummary]:
    ids = {_id_of(run, name) for name in names}
    chosen = [call for call in run.calls if call.id in ids or not names]
    if not chosen:
        raise LinesimError(f"The run {run.id} has no calls, so there is nothing to show.")
    if len(chosen) > MOST_CALLS:
        raise LinesimError(
            f"Evidence is made of {MOST_CALLS} calls at most, and this would be {len(chosen):,}. "
            f"Choose with --call ID; `linesim runs list {run.id}` names them."
        )
    return chosen


def _id_of(run: Run, name: str) -> str:
    fitting = [call.id for call in run.calls if call.id.startswith(name)]
    if len(fitting) > 1:
        raise LinesimError(f'"{name}" fits several calls: {", ".join(fitting[:5])}. Give more of it.')
    if not fitting:
        raise LinesimError(f'The run has no call "{name}". `linesim runs list {run.id}` names them.')
    return fitting[0]


def _gathered(
    run: Run, calls: list[CallSummary], run_folder: Path, project: Project, secrets: Secrets
) -> list[Sources]:
    """Finds all that is missing before any video is made."""
    gathered, missing = [], {}
    for call in calls:
        folder, agent = call_folder(run_folder, call.id), project.config.agents.get(call.agent)
        has_log = bool(
            run.setup.agent_log or (agent.log if agent else call.agent.partition(":")[0] == "demo")
        )
        try:
            gathered.append(sources := _redacted_sources(folder, secrets, has_log))
        except LinesimError as error:
            missing[call.id] = [f"the record: {_without_record(call, error)}"]
            continue
        if sources.missing:
            missing[call.id] = [
                f"{', '.join(summary.TITLES[name] for name in names)}: {why}"
                for names, why in sources.missing
            ]
    if missing:
        raise LinesimError(secrets.strike(_complaint(missing, len(calls))))
    return gathered


def _without_record(call: CallSummary, error: LinesimError) -> str:
    if not call.checks:  # every other call is judged
        return "a call placed with `linesim.call` keeps none. Write it as a golden, and run that"
    return f"{error} Restore the file, or place the call again"


def _counted_off(gathered: list[Sources]) -> Iterator[Sources]:
    """A video takes seconds, so whoever waits at a terminal is told how far it has got."""
    for number, sources in enumerate(gathered, 1):
        if sys.stderr.isatty() and "video" not in sources.gaps:
            print(one_line(f"filming   {sources.record.id} ({number} of {len(gathered)})"), file=sys.stderr)
        yield sources


def _redacted_sources(folder: Path, secrets: Secrets, has_log: bool) -> Sources:
    record = CallRecord.model_validate(secrets.strike_all(open_call(folder).model_dump(mode="json")))
    redact = redaction_for(record.log)
    sources = sources_of(redacted_record(record, redact), folder, has_log=has_log)
    sources.events = [replace(event, facts=redacted_data(event.facts, redact)) for event in sources.events]
    return sources


def _complaint(missing: dict[str, list[str]], calls: int) -> str:
    lines = [one_line(f"{call} lacks {what}.") for call, own in missing.items() for what in own]
    more = [f"and {len(lines) - _MOST_NAMED} more."] if len(lines) > _MOST_NAMED else []
    head = (
        f"Artifacts are missing for {len(missing)} of {counted(calls, 'call')}, so no evidence was written."
    )
    rest = "\n--call ID makes evidence of the others." if len(missing) < calls else ""
    return "\n  ".join([head, *lines[:_MOST_NAMED], *more]) + rest

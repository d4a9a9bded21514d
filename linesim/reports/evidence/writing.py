"""Gathers the calls' artifacts. The index goes first and comes last, so that half a folder never verifies."""

import contextlib
import hashlib
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from linesim import __version__
from linesim.config.project import FILE_NAME, Project
from linesim.config.secrets import Secrets
from linesim.errors import LinesimError
from linesim.record.call import CallRecord, CallSummary
from linesim.record.control import is_running
from linesim.record.run import Run
from linesim.record.store import HOME, call_folder, write_whole, writing
from linesim.record.stored import open_call, open_run
from linesim.reports.evidence import summary
from linesim.reports.evidence.artifacts import ARTIFACTS, write_call
from linesim.reports.evidence.index import FILES, INDEX, File, Index, IndexedRun, entries
from linesim.reports.evidence.redacting import secrets_of, without_secret_fields
from linesim.reports.evidence.sources import Sources, sources_of
from linesim.reports.text import counted, one_line

MOST_CALLS = 200
_MOST_NAMED = 10


def write_evidence(run_folder: Path, out: Path, project: Project, calls: Sequence[str] = ()) -> None:
    """Indexes all that is in `out`, and prints what it holds. `calls` are ids or their starts: none means all."""
    with writing(out):
        _clear(out, run_folder)
    if is_running(run_folder):
        raise LinesimError("The run is still going on. Ask for its evidence when it has ended.")
    run, secrets = open_run(run_folder), secrets_of(project)
    gathered = _gathered(run, _chosen(run, calls), run_folder, project, secrets)
    indexed = [write_call(sources, out, secrets) for sources in _counted_off(gathered)]
    about = secrets.strike_all(run.model_dump(include={"id", "label", "verdict", "started"}))
    with writing(out):
        files = [File.of(out, path) for path in sorted(_plain_files(out))]
    index = Index(
        evidence_format=1,
        linesim=__version__,
        run=IndexedRun(**about, calls=len(run.calls)),
        calls=indexed,
        files=files,
    )
    data = index.model_dump_json(indent=2).encode() + b"\n"
    write_whole(out / INDEX, [data])
    print(*summary.lines(index, hashlib.sha256(data).hexdigest()), sep="\n")


def _clear(out: Path, run_folder: Path) -> None:
    """Takes away what earlier evidence left there, and nothing else."""
    if run_folder.resolve().is_relative_to(out.resolve()) or any(
        (out / name).exists() for name in (FILE_NAME, HOME, ".env", ".git")
    ):
        raise LinesimError(
            f"All that is in {out} would be part of the evidence. Give --out a folder of its own."
        )
    out.mkdir(parents=True, exist_ok=True)
    if (index := out / INDEX).is_file():
        with index.open("rb") as file:
            if b'"evidence_format"' not in file.read(100) and not (out / ARTIFACTS).is_dir():
                raise LinesimError(f"{index} is not linesim's. Give --out a folder of its own.")
        index.unlink()
    for path in map(Path, list(_plain_files(out))):
        if len(path.parts) == 3 and path.parts[0] == ARTIFACTS and path.name in FILES.values():
            (out / path).unlink()
            with contextlib.suppress(OSError):
                (out / path).parent.rmdir()


def _plain_files(out: Path) -> Iterator[str]:
    for path, is_plain in entries(out):
        if not is_plain or not path.isprintable():
            raise LinesimError(
                f"{out / path} is a link, or otherwise not a plain file, so no checksum can vouch for it. "
                "Remove it, or give --out a new folder."
            )
        yield path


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
            gathered.append(
                sources := sources_of(_struck(open_call(folder), secrets), folder, has_log=has_log)
            )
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


def _struck(record: CallRecord, secrets: Secrets) -> CallRecord:
    data = secrets.strike_all(record.model_dump(mode="json"))
    return CallRecord.model_validate(data | {"log": without_secret_fields(data["log"])})


def _complaint(missing: dict[str, list[str]], calls: int) -> str:
    lines = [one_line(f"{call} lacks {what}.") for call, own in missing.items() for what in own]
    more = [f"and {len(lines) - _MOST_NAMED} more."] * (len(lines) > _MOST_NAMED)
    head = (
        f"Artifacts are missing for {len(missing)} of {counted(calls, 'call')}, so no evidence was written."
    )
    rest = "\n--call ID makes evidence of the others." * (len(missing) < calls)
    return "\n  ".join([head, *lines[:_MOST_NAMED], *more]) + rest

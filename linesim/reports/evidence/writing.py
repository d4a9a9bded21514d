"""Gathers the chosen calls' report and artifacts, and indexes them.

Replaces the evidence in a folder. The new files are built aside, so that a failure leaves the old ones.
"""

import contextlib
import hashlib
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from linesim import __version__
from linesim.config.project import CONFIG_FILE_NAME, Project
from linesim.config.secrets import Secrets
from linesim.errors import LinesimError
from linesim.record.call import CallRecord, CallSummary
from linesim.record.reader import open_call
from linesim.record.run import Run
from linesim.record.store import HOME, call_folder, write_atomically, writing
from linesim.reports.evidence import index as summary
from linesim.reports.evidence.artifacts import ARTIFACTS, CallSources, find_sources, write_artifacts
from linesim.reports.evidence.index import (
    ARTIFACT_FILES,
    INDEX,
    EvidenceIndex,
    IndexedFile,
    IndexedRun,
    folder_entries,
)
from linesim.reports.page import writer as page
from linesim.reports.page.writer import AUDIO_BUDGET_MB, write_report
from linesim.reports.redaction import (
    log_redactor,
    open_finished_run,
    project_secrets,
    redacted_data,
    redacted_record,
    run_with_calls,
)
from linesim.reports.text import one_line, pluralise
from linesim.userfiles.output import (
    GITIGNORE,
    PRIVATE_FOLDER,
    create_private_folder,
    ignore_names,
    make_folder_private,
)

_PARTIAL = ".linesim-partial-"
_OWN_NAMES = (*page.REPORT_FILES, ARTIFACTS, INDEX)

MAX_CALLS = 200
_MOST_NAMED = 10


def users_files(out: Path, run_folder: Path) -> list[str]:
    """Returns the paths in `out` that are not linesim's, which stay and are indexed too.

    Raises `LinesimError` if the folder cannot take evidence.
    """
    with writing(out):
        if run_folder.resolve().is_relative_to(out.resolve()) or any(
            (out / name).exists()
            for name in (CONFIG_FILE_NAME, HOME, ".env", ".git", "run.json", "call.json")
        ):
            raise LinesimError(
                f"All that is in {out} would be part of the evidence. Give --out a folder of its own."
            )
        page.check_replaceable(out)
        found = list(plain_files(out)) if out.exists() else []
        if not page.holds_evidence(out):
            for path in [INDEX, *filter(_is_artifact, found)]:
                if (out / path).exists():
                    raise LinesimError(f"{out / path} is not linesim's. Give --out a folder of its own.")
    return [path for path in found if not _is_ours(path)]


def plain_files(out: Path) -> Iterator[str]:
    """Yields the path of each file but the index, and raises `LinesimError` for one that is not plain."""
    for path, is_plain in folder_entries(out):
        if not is_plain or not path.isprintable():
            raise LinesimError(
                f"{out / path} is a link, or otherwise not a plain file, so no checksum can vouch for it. "
                "Remove it, or give --out a new folder."
            )
        yield path


@contextlib.contextmanager
def replacing(out: Path) -> Iterator[Path]:
    """Yields a folder to build in. Its files replace the evidence in `out` only if the block succeeds."""
    out = out.resolve()
    # Files are renamed into place, so they must be built on the same file system.
    is_alone = out.exists() and (out.is_mount() or not os.access(out.parent, os.W_OK))
    with writing(out):
        out.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=_PARTIAL, dir=out if is_alone else out.parent) as name:
            make_folder_private(aside := Path(name))
            _begin(aside / "new", out)
            yield aside / "new"
            if out.exists():
                _swap(aside, out)
            else:
                (aside / "new").rename(out)


def _begin(new: Path, out: Path) -> None:
    if not out.exists():
        create_private_folder(new)
        return
    new.mkdir()
    if (out / GITIGNORE).exists():
        shutil.copy(out / GITIGNORE, new)
    ignore_names(new, _OWN_NAMES)


def _swap(aside: Path, out: Path) -> None:
    """The index leaves first and arrives last, so that a mixture of old and new never verifies."""
    earlier = [path for path in plain_files(out) if _is_ours(path) and not path.startswith(aside.name)]
    moves = [(out / path, aside / "old" / path) for path in (INDEX, *earlier) if (out / path).exists()]
    moves += [(aside / "new" / path, out / path) for path in (*plain_files(aside / "new"), INDEX)]
    made: list[tuple[Path, Path]] = []
    (out / ARTIFACTS).mkdir(PRIVATE_FOLDER, exist_ok=True)
    try:
        for source, target in moves:
            target.parent.mkdir(PRIVATE_FOLDER, parents=True, exist_ok=True)
            made.append((source.rename(target), source))
    except BaseException:
        for target, source in reversed(made):
            target.rename(source)
        raise
    finally:
        for folder in (out / ARTIFACTS).iterdir():
            with contextlib.suppress(OSError):  # Only an empty folder goes. Its name is a call's.
                folder.rmdir()


def _is_ours(path: str) -> bool:
    return path in (*page.REPORT_FILES, GITIGNORE) or path.startswith(_PARTIAL) or _is_artifact(path)


def _is_artifact(path: str) -> bool:
    parts = path.split("/")
    return len(parts) == 3 and parts[0] == ARTIFACTS and parts[2] in ARTIFACT_FILES.values()


def write_evidence(
    run_folder: Path,
    out: Path,
    project: Project,
    calls: Sequence[str] = (),
    audio_budget_bytes: int = AUDIO_BUDGET_MB * 1_000_000,
) -> None:
    """Writes evidence into `out`, and prints what it holds. `calls` are ids or their starts: none means all."""
    others = users_files(out, run_folder)
    run, secrets = open_finished_run(run_folder), project_secrets(project)
    chosen = _chosen(run, calls)
    gathered = _gathered(run, chosen, run_folder, project, secrets)
    about = secrets.redact_all(run.model_dump(include={"id", "label", "verdict", "started"}))
    with replacing(out) as new:
        report = write_report(run_with_calls(run, chosen), run_folder, new, secrets, audio_budget_bytes)
        indexed = [write_artifacts(sources, new, secrets) for sources in _counted_off(gathered)]
        places = dict.fromkeys(others, out) | dict.fromkeys(plain_files(new), new)
        index = EvidenceIndex(
            evidence_format=1,
            linesim=__version__,
            run=IndexedRun(**about, calls=len(run.calls)),
            calls=indexed,
            files=[IndexedFile.of(places[path], path) for path in sorted(places)],
        )
        data = index.model_dump_json(indent=2).encode() + b"\n"
        write_atomically(new / INDEX, [data], private=True)
    print(*replace(report, page=out / report.page.name).lines(), sep="\n")
    print(*summary.describe_index(index, hashlib.sha256(data).hexdigest()), sep="\n")


def _chosen(run: Run, names: Sequence[str]) -> list[CallSummary]:
    ids = {_id_of(run, name) for name in names}
    chosen = [call for call in run.calls if call.id in ids or not names]
    if not chosen:
        raise LinesimError(f"The run {run.id} has no calls, so there is nothing to show.")
    if len(chosen) > MAX_CALLS:
        raise LinesimError(
            f"Evidence is made of {MAX_CALLS} calls at most, and this would be {len(chosen):,}. "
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
) -> list[CallSources]:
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
                f"{', '.join(summary.ARTIFACT_TITLES[name] for name in names)}: {why}"
                for names, why in sources.missing
            ]
    if missing:
        raise LinesimError(secrets.redact(_complaint(missing, len(calls))))
    return gathered


def _without_record(call: CallSummary, error: LinesimError) -> str:
    if not call.checks:  # every other call is judged
        return "a call placed with `linesim.call` keeps none. Write it as a golden, and run that"
    return f"{error} Restore the file, or place the call again"


def _counted_off(gathered: list[CallSources]) -> Iterator[CallSources]:
    """A video takes seconds, so whoever waits at a terminal is told how far it has got."""
    for number, sources in enumerate(gathered, 1):
        if sys.stderr.isatty() and "video" not in sources.gaps:
            print(one_line(f"filming   {sources.record.id} ({number} of {len(gathered)})"), file=sys.stderr)
        yield sources


def _redacted_sources(folder: Path, secrets: Secrets, has_log: bool) -> CallSources:
    record = CallRecord.model_validate(secrets.redact_all(open_call(folder).model_dump(mode="json")))
    redact = log_redactor(record.log)
    sources = find_sources(redacted_record(record, redact), folder, has_log=has_log)
    sources.events = [replace(event, facts=redacted_data(event.facts, redact)) for event in sources.events]
    return sources


def _complaint(missing: dict[str, list[str]], calls: int) -> str:
    lines = [one_line(f"{call} lacks {what}.") for call, own in missing.items() for what in own]
    more = [f"and {len(lines) - _MOST_NAMED} more."] if len(lines) > _MOST_NAMED else []
    head = (
        f"Artifacts are missing for {len(missing)} of {pluralise(calls, 'call')}, so no evidence was written."
    )
    rest = "\n--call ID makes evidence of the others." if len(missing) < calls else ""
    return "\n  ".join([head, *lines[:_MOST_NAMED], *more]) + rest

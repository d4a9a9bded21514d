"""Writes a folder of evidence: the chosen calls' report, their artifacts, and the index.

The new files are built in a temporary folder, so that a failure leaves the earlier evidence as it was.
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
from linesim.formatting import pluralise
from linesim.record.call import CallSummary
from linesim.record.run import Run
from linesim.record.store import HOME, call_folder, write_atomically, writing
from linesim.reports.evidence import index
from linesim.reports.evidence.artifacts import ARTIFACTS, RESTORE_ADVICE, CallArtifacts
from linesim.reports.evidence.index import INDEX
from linesim.reports.page import writer as page
from linesim.reports.redaction import project_secrets
from linesim.reports.text import first_items, one_line
from linesim.userfiles.output import (
    GITIGNORE,
    PRIVATE_FOLDER,
    create_private_folder,
    ignore_names,
    make_folder_private,
)

MAX_CALLS = 200

_MAX_NAMED = 10
_STAGING_PREFIX = ".linesim-partial-"
_PROJECT_FILES = (CONFIG_FILE_NAME, HOME, ".env", ".git", "run.json", "call.json")


def write_evidence(
    run_folder: Path,
    out: Path,
    project: Project,
    calls: Sequence[str] = (),
    audio_budget: int = page.AUDIO_BUDGET_MB * 1_000_000,
) -> None:
    """Write evidence into `out`, and print what it holds. `calls` are ids or their starts, and none means all."""
    user_files = _user_files(out, run_folder)
    run, secrets = page.open_finished_run(run_folder), project_secrets(project)
    chosen = _choose_calls(run, calls)
    artifacts = _find_artifacts(run, chosen, run_folder, project, secrets)
    about = secrets.redact_all(run.model_dump(include={"id", "label", "verdict", "started"}))
    with _replacing(out) as new:
        report = page.write_report(_with_only(run, chosen), run_folder, new, secrets, audio_budget)
        indexed = []
        for number, call in enumerate(artifacts, 1):
            if sys.stderr.isatty() and "video" not in call.gaps:  # A video takes seconds.
                print(one_line(f"rendering {call.record.id} ({number} of {len(artifacts)})"), file=sys.stderr)
            indexed.append(call.write(new))
        folders = dict.fromkeys(user_files, out) | dict.fromkeys(_plain_files(new), new)
        contents = index.EvidenceIndex(
            evidence_format=1,
            linesim=__version__,
            run=index.IndexedRun(**about, calls=len(run.calls)),
            calls=indexed,
            files=[index.IndexedFile.from_file(folders[path], path) for path in sorted(folders)],
        )
        data = contents.model_dump_json(indent=2).encode() + b"\n"
        write_atomically(new / INDEX, [data], private=True)
    print(*replace(report, page=out / report.page.name).lines(), sep="\n")
    print(*index.describe_index(contents, hashlib.sha256(data).hexdigest()), sep="\n")


def _choose_calls(run: Run, prefixes: Sequence[str]) -> list[CallSummary]:
    for prefix in prefixes:
        ids = [call.id for call in run.calls if call.id.startswith(prefix)]
        if len(ids) > 1:
            raise LinesimError(f'"{prefix}" fits several calls: {", ".join(ids[:5])}. Give more of it.')
        if not ids:
            raise LinesimError(f'The run has no call "{prefix}". `linesim runs list {run.id}` names them.')
    # A retry that held would show its golden as simply held, so a call comes with all its attempts.
    firsts = {call.retry_of or call.id for call in run.calls if call.id.startswith(tuple(prefixes) or "")}
    chosen = [call for call in run.calls if (call.retry_of or call.id) in firsts]
    if not chosen:
        raise LinesimError(f"The run {run.id} has no calls, so there is nothing to show.")
    if len(chosen) > MAX_CALLS:
        raise LinesimError(
            f"Evidence is made of {MAX_CALLS} calls at most, and this would be {len(chosen):,}. "
            f"Choose with --call ID; `linesim runs list {run.id}` names them."
        )
    return chosen


def _with_only(run: Run, calls: list[CallSummary]) -> Run:
    """Return a copy of the run that says nothing of its other calls, except in its verdict and its count."""
    if len(calls) == len(run.calls):
        return run
    ids = {call.id for call in calls}
    blames = [blame for blame in run.blames if blame.call in ids]
    part = run.model_copy(
        update={"calls": calls, "blames": blames, "margins": [], "baseline": None, "soak": None}
    )
    part.work_out_verdict({})
    part.verdict = run.verdict
    return part


def _find_artifacts(
    run: Run, calls: list[CallSummary], run_folder: Path, project: Project, secrets: Secrets
) -> list[CallArtifacts]:
    """Raise `LinesimError` with everything that is missing, before any time is spent on a video."""
    found, missing = [], []
    for call in calls:
        agent = project.config.agents.get(call.agent)
        has_log = bool(
            run.setup.agent_log or (agent.log if agent else call.agent.partition(":")[0] == "demo")
        )
        try:
            found.append(CallArtifacts(call_folder(run_folder, call.id), secrets, has_log=has_log))
        except LinesimError as error:
            # Only a call from Python has no checks.
            from_python = "earlier releases kept none for `linesim.call`. Write it as a golden, and run that"
            missing.append(
                (call.id, "the record", f"{error} {RESTORE_ADVICE}" if call.checks else from_python)
            )
            continue
        for names, why in found[-1].missing.items():
            missing.append((call.id, ", ".join(index.ARTIFACT_TITLES[name] for name in names), why))
    if incomplete := len({call_id for call_id, _, _ in missing}):
        start = f"Artifacts are missing for {incomplete} of {pluralise(len(calls), 'call')}"
        lines = [one_line(f"{call_id} lacks {what}: {why}.") for call_id, what, why in missing]
        message = "\n  ".join(
            [f"{start}, so no evidence was written.", *first_items(lines, _MAX_NAMED, "and {} more.")]
        )
        advice = "\n--call ID makes evidence of the others." if incomplete < len(calls) else ""
        raise LinesimError(secrets.redact(message + advice))
    return found


def _user_files(out: Path, run_folder: Path) -> list[str]:
    """Return the user's own files in `out`, which stay and are indexed. Raise if `out` cannot take evidence."""
    advice = "Give --out a folder of its own."
    with writing(out):
        holds_run = run_folder.resolve().is_relative_to(out.resolve())
        if holds_run or any((out / name).exists() for name in _PROJECT_FILES):
            raise LinesimError(f"Everything in {out} would become part of the evidence. {advice}")
        page.check_replaceable(out)
        found = list(_plain_files(out)) if out.exists() else []
        if not page.holds_evidence(out):
            for path in [INDEX, *filter(_is_artifact, found)]:
                if (out / path).exists():
                    raise LinesimError(f"{out / path} was not written by linesim. {advice}")
    return [path for path in found if not _is_ours(path)]


def _plain_files(folder: Path) -> Iterator[str]:
    """Yield the path of each file but the index, and raise `LinesimError` for one that is not a plain file."""
    for path, is_plain in index.folder_entries(folder):
        if not is_plain or not path.isprintable():
            raise LinesimError(
                f"{folder / path} is a link, or otherwise not a plain file, so it cannot be given a checksum. "
                "Remove it, or give --out a new folder."
            )
        yield path


@contextlib.contextmanager
def _replacing(out: Path) -> Iterator[Path]:
    """Yield a folder to build in. Its files replace the evidence in `out` only if the block succeeds."""
    out = out.resolve()
    # Files are renamed into place, so they must be built on the same file system.
    build_inside = out.exists() and (out.is_mount() or not os.access(out.parent, os.W_OK))
    with writing(out):
        out.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(
            prefix=_STAGING_PREFIX, dir=out if build_inside else out.parent
        ) as name:
            make_folder_private(staging := Path(name))
            new = staging / "new"
            if out.exists():
                new.mkdir()
                if (out / GITIGNORE).exists():
                    shutil.copy(out / GITIGNORE, new)
                ignore_names(new, (*page.REPORT_FILES, ARTIFACTS, INDEX))
            else:
                create_private_folder(new)
            yield new
            if out.exists():
                _swap_files(staging, out)
            else:
                new.rename(out)


def _swap_files(staging: Path, out: Path) -> None:
    """Move the old index out first and the new one in last, so that a mixture of the two never verifies."""
    earlier = [path for path in _plain_files(out) if _is_ours(path) and not path.startswith(staging.name)]
    moves = [(out / path, staging / "old" / path) for path in (INDEX, *earlier) if (out / path).exists()]
    moves += [(staging / "new" / path, out / path) for path in (*_plain_files(staging / "new"), INDEX)]
    done: list[tuple[Path, Path]] = []
    (out / ARTIFACTS).mkdir(PRIVATE_FOLDER, exist_ok=True)
    try:
        for source, target in moves:
            target.parent.mkdir(PRIVATE_FOLDER, parents=True, exist_ok=True)
            done.append((source.rename(target), source))
    except BaseException:
        for target, source in reversed(done):
            target.rename(source)
        raise
    finally:
        for folder in (out / ARTIFACTS).iterdir():
            with contextlib.suppress(
                OSError
            ):  # An empty folder is removed, because its name would reveal a call.
                folder.rmdir()


def _is_ours(path: str) -> bool:
    return path in (*page.REPORT_FILES, GITIGNORE) or path.startswith(_STAGING_PREFIX) or _is_artifact(path)


def _is_artifact(path: str) -> bool:
    parts = path.split("/")
    return len(parts) == 3 and parts[0] == ARTIFACTS and parts[2] in index.ARTIFACT_FILES.values()

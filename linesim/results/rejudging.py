"""Judges a stored run again, without placing a call. Its earlier verdicts are kept in its records."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from linesim.config.project import Project
from linesim.config.secrets import REDACTED
from linesim.errors import LinesimError, suggest_name
from linesim.judges.completion import fail_refused_call
from linesim.record.attempts import attempts_by_call, call_status, is_flaky
from linesim.record.branches import same_branches, with_branches
from linesim.record.call import CallRecord, EarlierVerdict
from linesim.record.data import DataRecord, Verification
from linesim.record.events import judged
from linesim.record.quarantine import count_held_in_a_row
from linesim.record.reader import open_calls, open_run
from linesim.record.redaction import without_secret_fields
from linesim.record.run import Run, worst
from linesim.record.store import EVENTS, RunStore
from linesim.results.imports.expectations import Expectations
from linesim.results.retranscription import transcribe_again
from linesim.runs.cases import with_defaults
from linesim.runs.data.cases import filled_as_recorded, has_same_steps
from linesim.runs.evaluation import open_evaluator
from linesim.runs.gate import gate_for
from linesim.runs.modes.soak.verdict import recount
from linesim.runs.settings import stored_settings, with_settings
from linesim.scenarios.defaults import as_given, with_project_expect
from linesim.scenarios.filling import template_of
from linesim.scenarios.golden import Golden
from linesim.scenarios.load import load_goldens

_JUDGE_SETTINGS = ("judge_model", "model_judge", "allow_missing_credentials", "black_box")


class Rejudge:
    """A stored run, with the goldens and the settings to judge it by."""

    def __init__(self, project: Project, folder: Path, paths: Sequence[Path], flags: dict[str, Any]) -> None:
        """The goldens at `paths` replace the stored ones of the same names. `flags` are keys under `[run]`."""
        self.run = run = open_run(folder)
        if run.finished is None:
            raise LinesimError(f"The run {run.id} has not finished.")
        if run.kind == "explore":
            raise LinesimError("An exploration has no goldens to judge by. Explore again, or run its drafts.")
        if run.kind == "margin":
            raise LinesimError(
                "A margin search cannot be judged again, because each verdict chose its next call. Search again."
            )
        if paths and run.imports is not None:
            raise LinesimError("An import has no goldens. Give its new expectations with --expect FILE.")
        self._project = project = _with_judge_settings(project, run, flags)
        self._store, self._records = RunStore(folder, project.secrets), open_calls(folder, run)
        scripted = [record for record in self._records if not _is_api_call(record)]
        self._stored_goldens = {record.id: record.golden for record in scripted}
        current = _load_current_goldens(paths, scripted) if paths else {}
        self._goldens = {
            record.id: _golden_for(record, current.get(record.name), project) for record in scripted
        }
        for record in scripted if run.soak is None else ():
            if record.name in current and record.persona is None:
                _replace_gate(record, current[record.name], project)
        self._stt: str | None = flags.get("stt")
        self._judged = [record for record in scripted if record.was_placed]
        for record in self._judged:
            golden = self._goldens[record.id]
            if (
                run.imports is not None
                and record.imported is not None
                and golden.expect != record.golden.expect
            ):
                run.imports.is_changed, record.imported.masked_after_judging = True, False
            record.golden = golden
        self.api_calls = len(self._records) - len(scripted)
        """How many of the calls were made with `linesim.call`. These stay unjudged."""
        self.not_replaced = sorted({record.name for record in scripted} - current.keys())
        """The names of the calls that keep their stored expectations."""

    def replace_expectations(self, path: Path) -> None:
        """Give an import's calls the expectations in this file, and the project's as they are now."""
        if (summary := self.run.imports) is None:
            raise LinesimError("--expect is for imported calls. Give this run's goldens with --goldens.")
        expectations = Expectations.load(self._project, path)
        if expectations.digest == summary.expectations:
            return
        # The calls that other runs have were not judged by these expectations.
        summary.expectations, summary.is_changed = expectations.digest, True
        summary.earlier, summary.earlier_runs = {}, []
        for record in self._judged:
            assert record.imported is not None
            record.imported.asked, record.imported.masked_after_judging = expectations.asked, False
            record.golden = expectations.given_to(record.golden)
            self._goldens[record.id] = record.golden

    async def transcribe(self, on_note: Callable[[str], None]) -> None:
        """Transcribe the calls again from their recordings. Nothing is stored until they are judged."""
        await transcribe_again(self._judged, self._store.folder, self._stt, self._project.secrets, on_note)

    async def judge(self, on_call: Callable[[CallRecord], None]) -> None:
        """Judge and store each call, pass it to `on_call`, and then store the run's new verdict."""
        run, folder, now, unchanged = self.run, self._store.folder, datetime.now(UTC), set()
        attempts = attempts_by_call(self._records)
        has_journal = (folder / EVENTS).exists()
        async with open_evaluator(self._project, list(self._goldens.values())) as evaluator:
            for index, record in enumerate(self._records):
                before, shown = record.verdict, call_status(run.calls[index])
                if record.was_placed and record.id in self._goldens:
                    record.earlier.append(EarlierVerdict(until=now, verdict=before, checks=record.checks))
                    recording = folder / record.recording if record.recording else None
                    await evaluator.judge(record, recording, self._stored_goldens[record.id])
                    if run.kind == "soak":
                        fail_refused_call(record)
                if record.retry_of is not None:
                    record.flaky = is_flaky(record, attempts[record.retry_of][: (record.attempt or 1) - 1])
                run.calls[index] = record.summary()
                stored = self._store.save_call(record)
                if record.verdict == before:
                    unchanged.add(record.id)
                if has_journal and (record.verdict, call_status(record)) != (before, shown):
                    self._store.append(judged(stored))
                on_call(stored)
        run.earlier.append(EarlierVerdict(until=now, verdict=run.verdict))
        run.blames = [blame for blame in run.blames if blame.call in unchanged]
        if run.soak is None:
            run.work_out_verdict({result.case_key: result.calls for result in run.results})
            count_held_in_a_row(run, self._project.folder)
        else:
            self._store.save_failures(recount(run, folder))
        if run.baseline is not None:  # The baseline's calls are not judged again, so the comparison stands.
            run.verdict = worst([run.verdict, run.baseline.verdict])
        self._store.save_run(run)


def _replace_gate(record: CallRecord, current: Golden, project: Project) -> None:
    """Give the call its golden's quarantine and pass rate as they are now. A flag that raised the rate still holds."""
    was_raised = record.pass_rate != record.golden.pass_rate
    gate = gate_for(current, project, record.pass_rate if was_raised else None)
    record.quarantine, record.golden_digest, record.pass_rate = (
        gate.quarantine,
        gate.golden_digest,
        gate.pass_rate,
    )


def _is_api_call(record: CallRecord) -> bool:
    """Return whether a program conducted the call. Its own assertions are not stored, so judging could pass it."""
    return record.source is None and all(check.project_wide for check in record.checks)


def _with_judge_settings(project: Project, run: Run, flags: dict[str, Any]) -> Project:
    """Lay the run's settings over linesim.toml, and the flags over both. Store a newly named model in the run."""
    if "judge_model" in flags:
        flags = {"model_judge": True} | flags
    stored = {name: value for name, value in stored_settings(project, run).items() if name in _JUDGE_SETTINGS}
    settings = stored | flags
    if REDACTED in (settings.get("judge_model") or "") and settings.get("model_judge", True):
        raise LinesimError(
            "A secret was redacted from the address of that run's judge model. Give it again with --judge-model."
        )
    if "judge_model" in flags:
        run.setup.settings.update({name: flags[name] for name in ("judge_model", "model_judge")})
        project.secrets.register_from(flags["judge_model"])
    return with_settings(project, settings)


def _load_current_goldens(paths: Sequence[Path], records: Sequence[CallRecord]) -> dict[str, Golden]:
    """Return the goldens at `paths`, by name. Raise `LinesimError` if they do not fit the run's calls."""
    called = {record.name for record in records if record.persona is None}
    for path in paths:
        names = [loaded.golden.name for loaded in load_goldens([path])]
        if called.isdisjoint(names):
            raise LinesimError(
                f"No golden in {path} has the name of one that this run called, so nothing would be judged by it. "
                f'It has "{names[0]}". {suggest_name(names[0], called)}'
            )
    goldens = {loaded.golden.name: loaded.golden for loaded in load_goldens(paths)}
    unmatched, uncalled = sorted(called - goldens.keys()), sorted(goldens.keys() - called)
    if unmatched and uncalled:
        raise LinesimError(
            f'The run called "{unmatched[0]}", which these goldens lack, and never called "{uncalled[0]}". '
            "If a golden was renamed, run it again. Otherwise give --goldens only the files that the run used."
        )
    return goldens


def _golden_for(record: CallRecord, current: Golden | None, project: Project) -> Golden:
    """Return the golden to judge the call by, and give the record what its `verify` hooks now expect.

    Raise `LinesimError` if the current golden has other steps.
    """
    stored = record.golden
    if as_given(
        project.config.expect
    ):  # A run that is judged away from its project keeps the project's rules.
        stored = with_project_expect(stored, project.config.expect)
    if current is None or record.persona is not None:
        return stored
    if record.stopped is not None and record.stopped.cause == "setup":  # Its tags were never filled in.
        return stored
    verifications: list[Verification] = []
    if record.test_data is not None or record.was_placed:
        current, verifications = filled_as_recorded(current, record)
    elif template_of(current) is not None:
        return stored
    current = current if stored.audio else current.as_recorded()
    current = with_defaults(current, project.config, stored.main_language, spoken=record.mode == "spoken")
    golden = dict(current.variants()).get(record.variant)
    branches = None if golden is None else same_branches(golden, stored, record.branches)
    if (
        golden is None
        or branches is None
        or not has_same_steps(with_branches(golden, branches), stored, project)
    ):
        raise LinesimError(f'The steps of "{record.name}" have changed since the run. Run it again instead.')
    if not record.was_placed and (golden.draft, golden.spoken_only) != (stored.draft, stored.spoken_only):
        raise LinesimError(f'The run placed no call for "{record.name}". Run it again instead.')
    if record.test_data is not None or verifications:
        record.test_data = record.test_data or DataRecord(today=record.started.date())
        record.test_data.verifications = verifications
        golden = golden.model_copy(update={"vars": stored.vars | without_secret_fields(golden.vars)})
    record.set_path(golden, branches)
    return record.golden

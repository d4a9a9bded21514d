"""A golden file as a collector, and each of its calls as a test."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest
from rich.console import Console

from linesim.errors import LinesimError
from linesim.pytest_plugin.session import GoldenSession, in_pytest_terms
from linesim.record.call import CallRecord, CaseKey, Verdict
from linesim.record.results import CaseResult, ResultTally
from linesim.record.run import CaseNamer
from linesim.reports.console import ConsoleReport
from linesim.reports.failures import call_failures
from linesim.reports.gate import result_text
from linesim.reports.text import describe_caller, one_line, verdict_text
from linesim.runs.plan import RunPlan, check_recordings
from linesim.scenarios.load import LoadedGolden, load_goldens

NOTE_PROPERTY = "linesim_note"
"""A test's report carries each note under this name, so that the notes of xdist's workers are shown too."""
STATUS_PROPERTY = "linesim_status"
"""A test's report has it if the golden is quarantined, or held only on a retry."""


@dataclass(frozen=True)
class GoldenTest:
    """The calls behind one test."""

    loaded: LoadedGolden
    key: CaseKey
    iterations: Sequence[int]


class FileWithoutGoldens(pytest.File):
    """A folder's defaults, or a part of a golden. pytest refuses a named file that nothing collects."""

    def collect(self) -> list[pytest.Item]:
        return []


class GoldenFile(pytest.File):
    """Collects the tests of one golden file."""

    def __init__(self, *, golden_session: GoldenSession, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._golden_session = golden_session

    def collect(self) -> Iterator["GoldenItem"]:
        try:
            goldens = load_goldens([self.path])
            check_recordings(goldens)
            self._claim_names(goldens)
            tests = [each for loaded in goldens for each in _tests_of(loaded, self._golden_session.plan)]
        except LinesimError as error:
            raise self.CollectError(
                in_pytest_terms(error, self._golden_session.plan.project.secrets)
            ) from None
        for name, test in tests:
            yield GoldenItem.from_parent(
                self, name=one_line(name), golden_session=self._golden_session, test=test
            )

    def _claim_names(self, goldens: Sequence[LoadedGolden]) -> None:
        for loaded in goldens:
            name = loaded.golden.name
            first = self._golden_session.files_by_name.setdefault(name.casefold(), self.path)
            if first != self.path:
                raise loaded.error(
                    ("name",), f'"{name}" is already the name of a golden in {first}. Rename one.'
                )


def _tests_of(loaded: LoadedGolden, plan: RunPlan) -> Iterator[tuple[str, GoldenTest]]:
    """Yield a test for each call, unless a pass rate judges a golden's iterations together."""
    run, keys = plan.project.config.run, plan.keys_of(loaded)
    naming, iterations = CaseNamer(keys), range(1, plan.iterations_of(loaded.golden) + 1)
    pass_rate = plan.gate_of(loaded).pass_rate or run.pass_rate
    for key in keys:
        if len(iterations) == 1 or pass_rate < 1:
            yield naming(key), GoldenTest(loaded, key, iterations)
        else:
            yield from ((f"{naming(key)} #{n}", GoldenTest(loaded, key, [n])) for n in iterations)


class GoldenItem(pytest.Item):
    """One test, which places its calls when it runs."""

    def __init__(self, *, golden_session: GoldenSession, test: GoldenTest, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.test, self._golden_session = test, golden_session
        self.add_marker("linesim")
        # Tags are not markers: one such as "skip" or "xfail" would then change the verdict.
        self.extra_keyword_matches.update(test.loaded.golden.tags)

    def runtest(self) -> None:
        test, plan = self.test, self._golden_session.plan
        try:
            calls = self._golden_session.place(test.loaded, test.key, test.iterations)
        finally:
            self.user_properties += [(NOTE_PROPERTY, note) for note in self._golden_session.take_notes()]
        folder = self._golden_session.runner.store.folder
        self.user_properties += [
            ("recording", str(folder / each.recording)) for each in calls if each.recording
        ]
        settings = plan.project.config.run
        (result,) = ResultTally(calls).results({}, settings.pass_rate, fail_flaky=settings.fail_flaky)
        self._mark(result)
        if result.verdict == "skipped":
            reasons = {check.reason: None for check in calls[0].checks if check.verdict == "skipped"}
            pytest.skip(one_line(f"{self.name}: {'; '.join(reasons)}"))
        if result.verdict != "held":
            rate = f": {result.held} of {result.calls} calls held" if result.calls > 1 else ""
            line = f", on this line: {one_line(test.key.line)}" if plan.spec.voice else ""
            if caller := describe_caller(test.key):
                line += f"; caller: {one_line(', '.join(caller))}"
            verdict = f"{result_text(result)}{rate}{line}"
            # pytest's short summary has only the first line.
            lines = [_first_reason(calls, result.verdict), verdict, _describe_calls(calls, folder, test.key)]
            pytest.fail("\n".join(filter(None, lines)), pytrace=False)

    def _mark(self, result: CaseResult) -> None:
        """The marker is added only now, so that a mistake in setting the run up still fails a quarantined test."""
        if result.status != result.verdict:
            self.user_properties.append((STATUS_PROPERTY, result.status))
        if result.status == "quarantined" and result.quarantine is not None:
            reason = one_line(f"{result_text(result)}: {result.quarantine.reason}")
            self.add_marker(pytest.mark.xfail(reason=reason, strict=False))

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        if isinstance(excinfo.value, LinesimError):
            return f"not judged: {in_pytest_terms(excinfo.value, self._golden_session.plan.project.secrets)}"
        return super().repr_failure(excinfo, style)

    def reportinfo(self) -> tuple[Path, int, str]:
        loaded = self.test.loaded
        return self.path, loaded.document.lines.get(loaded.place, 1) - 1, f"golden {self.name}"


def _first_reason(calls: Sequence[CallRecord], verdict: Verdict) -> str | None:
    failures = (failure for call in calls if call.verdict == verdict for failure in call_failures(call))
    if (first := next(failures, None)) is None:
        return None
    return one_line(str(first) if verdict == "broken" else f"{verdict_text(verdict)}: {first}")


def _describe_calls(calls: Sequence[CallRecord], folder: Path, key: CaseKey) -> str:
    text = io.StringIO()
    report = ConsoleReport(
        Console(file=text, force_terminal=False), folder, [key for call in calls if call.retry_of is None]
    )
    for call in calls:
        report.call(call)
    return text.getvalue().rstrip()

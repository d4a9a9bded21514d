"""A golden file as a collector, and each of its calls as a test."""

import io
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest
from rich.console import Console

from linesim.errors import LinesimError
from linesim.pytest_plugin.calling import Calling
from linesim.pytest_plugin.settings import Settings, in_pytest_terms
from linesim.record.call import CallRecord
from linesim.record.run import CaseKey, CaseNamer, tally
from linesim.reports.console import ConsoleReport
from linesim.reports.text import one_line, verdict_text
from linesim.runs.cases import check_recordings
from linesim.scenarios.load import LoadedGolden, load_goldens


@dataclass(frozen=True)
class Context:
    """What the goldens of a session share."""

    settings: Settings
    calling: Callable[[], Calling]
    files_by_name: dict[str, Path]


@dataclass(frozen=True)
class Trial:
    """The calls behind one test."""

    found: LoadedGolden
    cell: CaseKey
    iterations: Sequence[int]


class GoldenFile(pytest.File):
    def __init__(self, *, context: Context, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._context = context

    def collect(self) -> Iterator["GoldenItem"]:
        try:
            goldens = load_goldens([self.path])
            check_recordings(goldens)
            self._claim_names(goldens)
            trials = [each for found in goldens for each in _trials(found, self._context.settings)]
        except LinesimError as error:
            raise self.CollectError(in_pytest_terms(error, self._context.settings.project.secrets)) from None
        for name, trial in trials:
            yield GoldenItem.from_parent(self, name=one_line(name), context=self._context, trial=trial)

    def _claim_names(self, goldens: Sequence[LoadedGolden]) -> None:
        for found in goldens:
            name = found.golden.name
            if (first := self._context.files_by_name.setdefault(name.casefold(), self.path)) != self.path:
                raise found.error(
                    ("name",), f'"{name}" is already the name of a golden in {first}. Rename one.'
                )


def _trials(found: LoadedGolden, settings: Settings) -> Iterator[tuple[str, Trial]]:
    """A test for each call, unless a pass rate judges a golden's iterations together."""
    run, cells = settings.project.config.run, settings.request.cells(found)
    naming, iterations = CaseNamer(cells), range(1, run.iterations + 1)
    for cell in cells:
        if run.iterations == 1 or run.pass_rate < 1:
            yield naming(cell), Trial(found, cell, iterations)
        else:
            yield from ((f"{naming(cell)} #{n}", Trial(found, cell, [n])) for n in iterations)


class GoldenItem(pytest.Item):
    def __init__(self, *, context: Context, trial: Trial, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.trial, self._context = trial, context
        self.add_marker("linesim")
        # Not markers: a tag such as "skip" or "xfail" would then change the verdict.
        self.extra_keyword_matches.update(trial.found.golden.tags)

    def runtest(self) -> None:
        trial, settings = self.trial, self._context.settings
        calling = self._context.calling()
        calls = calling.place(trial.found, trial.cell, trial.iterations)
        folder = calling.store.folder
        self.user_properties += [
            ("recording", str(folder / each.recording)) for each in calls if each.recording
        ]
        result = tally(
            trial.cell,
            Counter(call.verdict for call in calls),
            len(calls),
            settings.project.config.run.pass_rate,
        )
        if result.verdict == "skipped":
            reasons = {check.reason: None for check in calls[0].checks if check.verdict == "skipped"}
            pytest.skip(one_line(f"{self.name}: {'; '.join(reasons)}"))
        if result.verdict != "held":
            rate = f": {result.held} of {result.calls} calls held" * (result.calls > 1)
            line = f", on this line: {one_line(trial.cell[2])}" * settings.request.voice
            head = f"{verdict_text(result.verdict)}{rate}{line}"
            pytest.fail(f"{head}\n{_account(calls, folder, trial.cell)}", pytrace=False)

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        if isinstance(excinfo.value, LinesimError):
            return f"not judged: {in_pytest_terms(excinfo.value, self._context.settings.project.secrets)}"
        return super().repr_failure(excinfo, style)

    def reportinfo(self) -> tuple[Path, int, str]:
        found = self.trial.found
        return self.path, found.document.lines.get(found.place, 1) - 1, f"golden {self.name}"


def _account(calls: Sequence[CallRecord], folder: Path, cell: CaseKey) -> str:
    text = io.StringIO()
    report = ConsoleReport(Console(file=text, force_terminal=False), folder, [cell] * len(calls))
    for call in calls:
        report.call(call)
    return text.getvalue().rstrip()

"""What both benches do on the command line: set up, say how much, run, and show."""

import contextlib
import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

from rich.console import Console, RenderableType
from rich.progress import Progress
from rich.text import Text

from linesim.bench.harness import Provider, Rig, engine_of, provider
from linesim.bench.scores import Bench
from linesim.cli.options import LineFlags
from linesim.config.project import Project
from linesim.errors import LinesimError
from linesim.line.conditions import Line
from linesim.record.call import Verdict
from linesim.record.status import exit_status
from linesim.record.store import write_atomically, writing
from linesim.reports.text import one_line
from linesim.runs.settings import resolve_lines, with_settings
from linesim.speech.engines import BENCH_RECOGNISERS, Recogniser
from linesim.userfiles.output import create_private_folder
from linesim.userfiles.validation import parse_share

A = TypeVar("A")
B = TypeVar("B", bound=Bench)

_MOST_TRANSCRIPTS = 100_000


def share_of(flag: str, text: str | None) -> float | None:
    try:
        return None if text is None else parse_share(text)
    except ValueError as error:
        raise LinesimError(f"{flag} {text}: {error}") from None


def charged(name: str) -> str:
    return " It charges for that." if name.startswith("elevenlabs") else ""


class Benching:
    def __init__(
        self,
        flags: dict[str, Any],
        line: LineFlags,
        language: str,
        pass_rate: str | None,
        out: Path | None,
        as_json: bool,
        dry_run: bool,
    ) -> None:
        self.project = with_settings(Project.find(), flags)
        self.language, self.pass_rate, self.dry_run = language, share_of("--pass-rate", pass_rate), dry_run
        self._line, self._out, self._as_json = line, out, as_json
        self._stdout, self._shown = sys.stdout, sys.stderr if as_json else sys.stdout
        if out and any((out / name).exists() for name in ("bench.json", "audio")):
            raise LinesimError(f"{out} already holds a bench, or audio. Give --out a new folder.")

    def rig(self, usual: Sequence[str], *, clean_first: bool = False) -> Rig:
        names, values, run = self._line.names, self._line.values, self.project.config.run
        lines = resolve_lines(self.project, names if names or values else usual, values)
        if "echo" in values and any(line.echo_db is not None for line in lines):
            raise LinesimError("--echo returns an agent's own voice, and a bench has no agent. Leave it out.")
        lines = [line.changed(echo_db=None) for line in lines]
        if clean_first:
            others = [line for line in lines if line.changed(name=None) != Line()]
            taken = any(line.label == "clean" for line in others)
            lines = [Line(name="really clean" if taken else "clean"), *others]
        return Rig(lines, run.seed, run.iterations, self._out)

    def announce(self, rig: Rig, transcripts: int, plan: Iterable[str]) -> None:
        if transcripts > _MOST_TRANSCRIPTS:
            raise LinesimError(
                f"That makes {transcripts:,} transcripts, and {_MOST_TRANSCRIPTS:,} is the limit."
            )
        for words in (*(f"Line: {line.in_words()}" for line in rig.lines), *plan):
            self._say(words)

    @contextlib.contextmanager
    def engines(self) -> Iterator[contextlib.ExitStack]:
        """What the user's own code prints stays out of the JSON."""
        if self._out:
            with writing(self._out):
                create_private_folder(self._out, ["bench.json", "audio"])
        with contextlib.redirect_stdout(self._shown), contextlib.ExitStack() as stack:
            yield stack

    def recogniser(self, stack: contextlib.ExitStack, name: str) -> Provider[Recogniser]:
        engine, model = engine_of(name, BENCH_RECOGNISERS, "recogniser")
        opened = BENCH_RECOGNISERS[engine](model, self.project.secrets, self.project.folder)
        return stack.enter_context(provider(name, opened))

    def carry_out(
        self,
        attempts: Iterable[A],
        total: int,
        result: Callable[[list[A], bool], B],
        report: Callable[[B], Iterable[RenderableType]],
    ) -> int:
        """Whatever stops it, the answers that were paid for are shown."""
        made: list[A] = []
        stopped: BaseException | None = None
        terminal = Console(stderr=True)
        try:
            with Progress(console=terminal, transient=True, disable=not terminal.is_terminal) as progress:
                for attempt in progress.track(attempts, total, description="Listening"):
                    made.append(attempt)
        except (KeyboardInterrupt, Exception) as error:
            stopped = error
        verdict = self._finish(result(made, stopped is not None), report) if made else "not_judged"
        if isinstance(stopped, Exception):
            raise stopped
        return exit_status([verdict], interrupted=stopped is not None)

    def _finish(self, bench: B, report: Callable[[B], Iterable[RenderableType]]) -> Verdict:
        data = self.project.secrets.redact_all(bench.model_dump(mode="json"))
        console, text = Console(file=self._shown, highlight=False), json.dumps(data, indent=2)
        for part in report(bench.model_validate(data)):
            console.print(part, soft_wrap=isinstance(part, Text))
        if self._as_json:
            print(text, file=self._stdout)
        if self._out:
            write_atomically(self._out / "bench.json", text + "\n", private=True)
            self._say(f"Wrote {self._out / 'bench.json'}, with the audio beside it.")
        return "held" if bench.verdict == "measured" else bench.verdict

    def _say(self, words: str) -> None:
        print(one_line(self.project.secrets.redact(words)), file=self._shown, flush=True)

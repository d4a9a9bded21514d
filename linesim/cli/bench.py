"""The `linesim bench` commands, which compare speech recognisers or voices."""

import contextlib
import json
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from linesim.cli import options
from linesim.cli.options import LineFlags, option, with_line_flags
from linesim.errors import LinesimError

if TYPE_CHECKING:
    from linesim.bench.harness import Benchmark, Harness

_MAX_TRANSCRIPTS = 100_000
_OUTPUTS = ("bench.json", "audio")

bench = typer.Typer(help="Compare speech providers over a line.", no_args_is_help=True, rich_markup_mode=None)


Language = Annotated[str, option("What is spoken, where the file does not say (en).", "CODE")]
Iterations = Annotated[int | None, option("Passes over each line, each with its own noise and losses.", "N")]
Out = Annotated[Path | None, option("Keep bench.json and the audio in this folder.", "DIR")]
Json = Annotated[bool, typer.Option("--json", help="Print bench.json, alone on standard output.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Only say how much it would do.")]


@bench.command()
@with_line_flags
def stt(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(help="Recordings with transcripts, a manifest, a text file, or goldens (goldens/)."),
    ] = None,
    *,
    stt: Annotated[
        list[str] | None,
        option(
            "whisper[:MODEL], moonshine, deepgram, cartesia, elevenlabs, openai:MODEL, URL#MODEL, a plugin or "
            "python:module:function. Repeat to compare.",
            "NAME",
        ),
    ] = None,
    term: Annotated[
        list[str] | None, option("A key term, with its other spellings after bars. Repeat for more.", "TERM")
    ] = None,
    vocabulary: Annotated[
        list[str] | None, option("Also try each recogniser with these terms as a hint.", "TERMS|FILE")
    ] = None,
    recordings_only: Annotated[
        bool, typer.Option("--recordings-only", help="Leave out the phrases that would be synthesised.")
    ] = False,
    max_cases: Annotated[int | None, option("Only the first N clips.", "N", min=1)] = None,
    language: Language = "en",
    tts: options.Tts = None,
    caller_voice: options.CallerVoice = None,
    line: LineFlags,
    seed: options.Seed = None,
    iterations: Iterations = None,
    max_wer: Annotated[str | None, option("Fail on a word error rate above this.", "SHARE")] = None,
    pass_rate: Annotated[str | None, option("Fail unless this share of key terms is heard.", "SHARE")] = None,
    out: Out = None,
    as_json: Json = False,
    dry_run: DryRun = False,
) -> None:
    """Compare recognisers on the same speech, over the same lines (clean, mobile and cafe).

    Exits with 0 when all was measured, 1 when --max-wer or --pass-rate is not met, and 2 when something could not
    be run or judged.
    """
    from linesim.bench.clips import choose_clips
    from linesim.bench.stt import SttBenchmark
    from linesim.reports.bench import stt_report

    settings = options.given(seed=seed, iterations=iterations, tts=tts, caller_voice=caller_voice)
    harness = _harness(settings, line, ["clean", "mobile", "cafe"], language, pass_rate, out)
    clips = choose_clips(harness.project, paths or [], language, term or [], recordings_only)[:max_cases]
    benchmark = SttBenchmark(harness, clips, stt or [], vocabulary or [], _parse_share("--max-wer", max_wer))
    raise typer.Exit(_run(benchmark, stt_report, as_json, dry_run))


@bench.command()
@with_line_flags
def tts(
    files: Annotated[
        list[Path] | None,
        typer.Argument(help="Your own values: text, CSV, TSV or JSON Lines (made-up ones)."),
    ] = None,
    *,
    voice: Annotated[
        list[str] | None,
        option(
            "A Piper or Kokoro voice, ENGINE[:MODEL]:VOICE or python:module:function. Repeat to compare.",
            "VOICE",
        ),
    ] = None,
    kind: Annotated[
        list[str] | None, option("Only name, phone, code or address. Repeat for more.", "KIND")
    ] = None,
    count: Annotated[
        int | None, option("Items of each kind (4 made-up ones, or all of yours).", "N", min=1, max=200)
    ] = None,
    stt: Annotated[
        str | None,
        option("The listener: any recogniser that `bench stt` takes (whisper).", "NAME"),
    ] = None,
    control_voice: Annotated[
        str | None,
        option("The local voice that dictates each value, to show the listener's own errors.", "VOICE"),
    ] = None,
    language: Language = "en",
    line: LineFlags,
    seed: Annotated[
        int | None, option("Decides the made-up items, the noise and the losses (0).", "N")
    ] = None,
    iterations: Iterations = None,
    pass_rate: Annotated[str | None, option("Fail unless this share of values comes back.", "SHARE")] = None,
    out: Out = None,
    as_json: Json = False,
    dry_run: DryRun = False,
) -> None:
    """Compare voices reading names, phone numbers, codes and addresses back over a line (clean and mobile).

    Exits with 0 when all was measured, 1 when --pass-rate is not met, and 2 when something could not be run or
    judged.
    """
    from linesim.bench.items import choose_items
    from linesim.bench.tts import TtsBenchmark
    from linesim.reports.bench import tts_report

    settings = options.given(seed=seed, iterations=iterations, stt=stt)
    harness = _harness(settings, line, ["mobile"], language, pass_rate, out)
    items = choose_items(files or [], kind or [], count, language, harness.project.config.run.seed)
    raise typer.Exit(
        _run(TtsBenchmark(harness, items, voice or [], control_voice), tts_report, as_json, dry_run)
    )


def _harness(
    settings: dict[str, Any],
    line: LineFlags,
    default_lines: list[str],
    language: str,
    pass_rate: str | None,
    out: Path | None,
) -> "Harness":
    from linesim.bench.harness import Harness, bench_lines
    from linesim.config.project import Project
    from linesim.runs.settings import with_settings

    if out and any((out / name).exists() for name in _OUTPUTS):
        raise LinesimError(f"{out} already holds a bench, or audio. Give --out a new folder.")
    project = with_settings(Project.find(), settings)
    lines = bench_lines(project, line.names, line.values, default_lines)
    return Harness(project, lines, language, _parse_share("--pass-rate", pass_rate), out)


def _parse_share(flag: str, text: str | None) -> float | None:
    from linesim.userfiles.validation import parse_share

    try:
        return None if text is None else parse_share(text)
    except ValueError as error:
        raise LinesimError(f"{flag} {text}: {error}") from None


def _run(benchmark: "Benchmark", report: Callable[[Any], Iterable[Any]], as_json: bool, dry_run: bool) -> int:
    """Say how much the benchmark will do, run it, show its result, and return the exit status."""
    from rich.console import Console
    from rich.text import Text

    from linesim.formatting import pluralise
    from linesim.record.status import HELD, exit_status
    from linesim.record.store import write_atomically, writing
    from linesim.reports.text import one_line
    from linesim.userfiles.output import create_private_folder

    harness, count, shown = benchmark.harness, benchmark.attempt_count, sys.stderr if as_json else sys.stdout
    secrets, out = harness.project.secrets, harness.out
    if count > _MAX_TRANSCRIPTS:
        raise LinesimError(
            f"That makes {count:,} transcripts, and {_MAX_TRANSCRIPTS:,} is the limit. Use fewer lines or iterations."
        )
    sentences = [*(f"Line: {line.in_words()}" for line in harness.lines), *benchmark.describe()]
    if benchmark.paid_requests:
        sentences.append(f"In all, that is up to {pluralise(benchmark.paid_requests, 'paid request')}.")
    for sentence in sentences:
        print(one_line(secrets.redact(sentence)), file=shown, flush=True)
    if dry_run:
        return HELD
    if out:
        with writing(out):
            create_private_folder(out, _OUTPUTS)
    stdout = sys.stdout  # What a user's engine prints is redirected, so that it stays out of the JSON.
    with contextlib.redirect_stdout(shown), contextlib.ExitStack() as stack:
        benchmark.open(stack)
        attempts, error = _collect_attempts(benchmark)
        result = benchmark.result(attempts, interrupted=error is not None)
        if attempts:  # The answers that were paid for are shown, whatever stopped the benchmark.
            data = secrets.redact_all(result.model_dump(mode="json"))
            console, text = Console(highlight=False), json.dumps(data, indent=2)
            for part in report(result.model_validate(data)):
                console.print(part, soft_wrap=isinstance(part, Text))
            if as_json:
                print(text, file=stdout)
            if out:
                write_atomically(out / "bench.json", text + "\n", private=True)
                print(one_line(secrets.redact(f"Wrote {out / 'bench.json'}, with the audio beside it.")))
    if isinstance(error, Exception):
        raise error
    return exit_status(
        ["held" if result.verdict == "measured" else result.verdict], interrupted=error is not None
    )


def _collect_attempts(benchmark: "Benchmark") -> tuple[list[Any], BaseException | None]:
    """Return the attempts that were made, and the error or interrupt that stopped the rest, if any."""
    from rich.console import Console
    from rich.progress import Progress

    attempts, terminal = [], Console(stderr=True)
    try:
        with Progress(console=terminal, transient=True, disable=not terminal.is_terminal) as progress:
            for attempt in progress.track(
                benchmark.attempts(), benchmark.attempt_count, description="Listening"
            ):
                attempts.append(attempt)
    except (KeyboardInterrupt, Exception) as error:
        return attempts, error
    return attempts, None

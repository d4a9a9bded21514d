"""linesim bench"""

from pathlib import Path
from typing import Annotated

import typer

from linesim.cli import options
from linesim.cli.options import LineFlags, option, with_line_flags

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
        option("whisper, whisper:MODEL, elevenlabs or python:module:function. Repeat to compare.", "NAME"),
    ] = None,
    term: Annotated[
        list[str] | None, option("A key term, with its other spellings after bars. Repeat for more.", "TERM")
    ] = None,
    vocabulary: Annotated[
        list[str] | None, option("Also try each recogniser with these terms as a hint.", "TERMS|FILE")
    ] = None,
    recordings_only: Annotated[
        bool, typer.Option("--recordings-only", help="Leave out the lines that would be synthesised.")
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
    json: Json = False,
    dry_run: DryRun = False,
) -> None:
    """Compare recognisers on the same speech, over the same lines (clean, mobile and cafe).

    Exits with 0 when all was measured, 1 when --max-wer or --pass-rate is not met, and 2 when something could not
    be run or judged.
    """
    from linesim.cli.bench_stt import SttAsked, bench_stt
    from linesim.cli.benching import Benching

    flags = options.given(seed=seed, iterations=iterations, tts=tts, caller_voice=caller_voice)
    asked = SttAsked(
        paths or [], stt or [], term or [], vocabulary or [], recordings_only, max_cases, max_wer
    )
    raise typer.Exit(bench_stt(Benching(flags, line, language, pass_rate, out, json, dry_run), asked))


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
            "A Piper voice or its file, elevenlabs:ID or python:module:function. Repeat to compare.", "VOICE"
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
        option("The listener: whisper, whisper:MODEL, elevenlabs or python:module:function.", "NAME"),
    ] = None,
    control_voice: Annotated[
        str | None,
        option("The Piper voice that dictates each value, to show the listener's own errors.", "VOICE"),
    ] = None,
    language: Language = "en",
    line: LineFlags,
    seed: Annotated[
        int | None, option("Decides the made-up items, the noise and the losses (0).", "N")
    ] = None,
    iterations: Iterations = None,
    pass_rate: Annotated[str | None, option("Fail unless this share of values comes back.", "SHARE")] = None,
    out: Out = None,
    json: Json = False,
    dry_run: DryRun = False,
) -> None:
    """Compare voices reading names, phone numbers, codes and addresses back over a line (clean and mobile).

    Exits with 0 when all was measured, 1 when --pass-rate is not met, and 2 when something could not be run or
    judged.
    """
    from linesim.cli.bench_tts import TtsAsked, bench_tts
    from linesim.cli.benching import Benching

    flags = options.given(seed=seed, iterations=iterations, stt=stt)
    asked = TtsAsked(files or [], voice or [], kind or [], count, control_voice)
    raise typer.Exit(bench_tts(Benching(flags, line, language, pass_rate, out, json, dry_run), asked))

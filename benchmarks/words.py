"""Measures how often `says` and `not` err on spoken replies, in several voices and on a clean G.711 line.

    python -m benchmarks.words [--half held_out] [--language es] [--stt whisper] [--errors]

It needs Debian's asterisk-core-sounds-en-wav, asterisk-core-sounds-es-wav and pocketsphinx-testdata.
docs/accuracy.md has the method and the figures.
"""

import argparse
import asyncio
import itertools
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from benchmarks.words_calls import LOGS, Outcome, RecordedReply
from benchmarks.words_clips import HALVES, LANGUAGES, Clip, clip_audio, read_clips
from benchmarks.words_outputs import cache_outputs
from benchmarks.words_rates import print_table, rate
from linesim.audio.samples import Audio
from linesim.errors import LinesimError
from linesim.runs.transcription import Transcriber
from linesim.speech.cache import cache_dir
from linesim.speech.recognisers import open_recognisers

_SETTINGS = ("whisper", "careful")
_RATE_NAMES = ("false passes", "false breaks", "not judged")


def error_rates(outcomes: Sequence[Outcome]) -> list[str]:
    """Return false passes among the checks that should break, false breaks among the rest, and not judged of all."""
    return [
        rate(each.check.verdict == "held" for each in outcomes if not each.should_hold),
        rate(each.check.verdict == "broken" for each in outcomes if each.should_hold),
        rate(each.check.verdict not in ("held", "broken") for each in outcomes),
    ]


def _grouped(outcomes: Sequence[Outcome], key: Callable[[Outcome], tuple[str, ...]]) -> list[list[str]]:
    groups: dict[tuple[str, ...], list[Outcome]] = {}
    for each in outcomes:
        groups.setdefault(key(each), []).append(each)
    return [[*name, *error_rates(group)] for name, group in groups.items()]


def _print_tables(outcomes: Sequence[Outcome]) -> None:
    near = [each for each in outcomes if not each.is_unrelated]
    print_table(
        "The said term and the near one:",
        ["`--stt`", "log", "check", *_RATE_NAMES],
        _grouped(near, lambda each: (each.stt, each.log, f"`{each.check.judge}`")),
    )
    unrelated = _grouped([each for each in outcomes if each.is_unrelated], lambda each: (each.stt, each.log))
    print_table(
        "`not` with an unrelated term:",
        ["`--stt`", "log", *_RATE_NAMES[1:]],
        [[stt, log, *rest] for stt, log, _, *rest in unrelated],
    )
    unlogged = [each for each in near if each.log == "none"]
    print_table(
        "By kind, with no log, for both checks together:",
        ["kind", "`--stt`", *_RATE_NAMES],
        sorted(_grouped(unlogged, lambda each: (each.clip.kind, each.stt)), key=lambda row: row[0]),
    )
    print_table(
        "By voice, with no log, for both checks together:",
        ["voice", "`--stt`", *_RATE_NAMES],
        sorted(_grouped(unlogged, lambda each: (each.clip.voice, each.stt)), key=lambda row: row[0]),
    )


def _print_error(outcome: Outcome) -> None:
    clip, check = outcome.clip, outcome.check
    error = {"held": "false pass", "broken": "false break"}.get(check.verdict, "not judged")
    where = f"{outcome.stt}\tlog {outcome.log}\t{clip.voice}"
    print(f"{error}\t{where}\t{check.judge}: {outcome.term}\t{clip.spoken}\t{check.reason}", flush=True)


async def _measure(audio: dict[Clip, Audio], options: argparse.Namespace, scratch: Path) -> list[Outcome]:
    transcribers = {}
    for stt in options.stt:
        recognisers = open_recognisers(stt)
        if warnings := recognisers.prepare([options.language]):
            raise LinesimError(warnings[0])
        for model in recognisers.every(options.language):
            cache_outputs(model, (options.cache if options.keep_outputs else scratch) / "outputs")
        transcribers[stt] = Transcriber(recognisers, None)
    outcomes = []
    for number, clip in enumerate(audio, 1):
        reply = RecordedReply(clip, audio[clip], scratch / "call.wav")
        for stt, log in itertools.product(options.stt, options.log):
            for outcome in await reply.judge(transcribers[stt], stt, log):
                outcomes.append(outcome)
                if options.errors and not outcome.is_right:
                    _print_error(outcome)
        if number % 20 == 0:
            print(f"{number} of {len(audio)} clips are judged.", file=sys.stderr)
    return outcomes


def _parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    add = parser.add_argument
    add("--half", choices=HALVES, default="tuning")
    add("--language", choices=LANGUAGES, default="en")
    add("--stt", nargs="+", default=_SETTINGS, help="Measure these values of linesim's --stt.")
    add("--log", nargs="+", choices=LOGS, default=LOGS, help="Give the agent these kinds of log.")
    add(
        "--only",
        default="",
        metavar="TEXT",
        help="Take the clips whose kind, voice or sentence has this text.",
    )
    add("--errors", action="store_true", help="List each wrong or missing verdict in the tuning half.")
    add("--cache", type=Path, default=cache_dir() / "benchmark", help="Keep the clips in this folder.")
    add(
        "--keep-outputs", action="store_true", help="Keep the recognisers' outputs there too, and reuse them."
    )
    add(
        "--kokoro-voices",
        type=Path,
        metavar="FOLDER",
        help="Take Kokoro's voice files from here, not the hub.",
    )
    add("--clips-only", action="store_true", help="Make the clips, and judge nothing.")
    options = parser.parse_args()
    if options.half != "tuning" and (options.errors or options.only):
        parser.error("The held-out half is only measured whole, so that nothing is tuned on its errors.")
    return options


def main() -> None:
    options = _parse_options()
    audio = {
        clip: clip_audio(clip, options.cache / "clips" / options.half, options.kokoro_voices)
        for clip in read_clips(options.half, options.language)
        if any(options.only in text for text in (clip.kind, clip.voice, clip.spoken))
    }
    voices, speech_s = {clip.voice for clip in audio}, sum(each.duration_s for each in audio.values())
    print(f"{len(audio)} clips, {options.half}: {speech_s:.0f} s of speech in {len(voices)} voices.")
    if options.clips_only:
        return
    started_s = time.process_time()
    with tempfile.TemporaryDirectory() as scratch:
        _print_tables(asyncio.run(_measure(audio, options, Path(scratch))))
    print(f"\nJudging took {time.process_time() - started_s:.0f} CPU seconds.")


if __name__ == "__main__":
    try:
        main()
    except LinesimError as error:
        sys.exit(str(error))

"""Carries out linesim bench stt."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from linesim.bench.clips import Clip, load_clips, with_terms
from linesim.bench.harness import engine_of
from linesim.bench.stt import SttTrial, vocabulary_of
from linesim.cli.benching import Benching, charged, share_of
from linesim.errors import LinesimError
from linesim.reports.bench import stt_report
from linesim.reports.text import pluralise
from linesim.speech.engines import BENCH_RECOGNISERS, VoicePicker
from linesim.userfiles.tables import alternatives

_USUAL_LINES = ("clean", "mobile", "cafe")


@dataclass(frozen=True)
class SttAsked:
    paths: list[Path]
    recognisers: list[str]
    terms: list[str]
    vocabulary: list[str]
    recordings_only: bool
    most: int | None
    max_wer: str | None


def bench_stt(benching: Benching, asked: SttAsked) -> int:
    run, max_wer = benching.project.config.run, share_of("--max-wer", asked.max_wer)
    names = list(dict.fromkeys(asked.recognisers or [run.stt]))
    for name in names:
        engine_of(name, BENCH_RECOGNISERS, "recogniser")
    rig, clips = benching.rig(_USUAL_LINES), _clips(benching, asked)
    vocabulary = vocabulary_of(asked.vocabulary, clips)
    times = len(rig.passes) * (2 if vocabulary else 1)
    benching.announce(rig, len(clips) * times * len(names), _plan(clips, names, times, run.tts))
    if benching.dry_run:
        return 0
    with benching.engines() as stack:
        recognisers = [benching.recogniser(stack, name) for name in names]
        casting = VoicePicker(run.tts, run.caller_voice, [], benching.project.secrets)
        trial = SttTrial(rig, clips, recognisers, casting.caller, vocabulary, max_wer, benching.pass_rate)
        total = len(clips) * len(rig.passes) * len(trial.columns)
        return benching.carry_out(trial.attempts(), total, trial.result, stt_report)


def _clips(benching: Benching, asked: SttAsked) -> list[Clip]:
    goldens = benching.project.folder / "goldens"
    if not asked.paths and not goldens.is_dir():
        raise LinesimError(
            "There is no goldens/ here. Name recordings or a text file, or run `linesim init`."
        )
    clips = load_clips(asked.paths or [goldens], benching.language)
    clips = [clip for clip in clips if clip.recording or not asked.recordings_only]
    if not clips:
        raise LinesimError(
            f"There is no {'recording with a transcript' if asked.recordings_only else 'speech'} in "
            f"{', '.join(map(str, asked.paths or [goldens]))}. Name other files."
        )
    return with_terms(clips, [alternatives(term) for term in asked.terms])[: asked.most]


def _plan(clips: list[Clip], names: list[str], times: int, tts: str) -> Iterator[str]:
    minutes = sum(clip.duration_s() for clip in clips) * times / 60
    lines = [clip.text for clip in clips if clip.recording is None]
    parts = [pluralise(len(clips) - len(lines), "recording")] * (len(lines) < len(clips))
    if lines:
        parts.append(
            f"{pluralise(len(lines), 'phrase')} for {tts} to say ({sum(map(len, lines)):,} characters)"
        )
    yield f"Speech: {' and '.join(parts)}.{charged(tts) if lines else ''}"
    for name in names:
        yield (
            f"{name} will get up to {pluralise(len(clips) * times, 'request')}, "
            f"with about {max(minutes, 0.1):.1f} minutes of speech.{charged(name)}"
        )

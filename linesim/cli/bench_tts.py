"""Carries out linesim bench tts."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from linesim.bench.harness import Provider, engine_of, provider
from linesim.bench.items import KINDS, Item, kind_named, load_items, made_up
from linesim.bench.scores import CONTROL
from linesim.bench.tts import Control, TtsTrial
from linesim.cli.benching import Benching, charged
from linesim.errors import LinesimError
from linesim.reports.bench import tts_report
from linesim.reports.text import pluralise
from linesim.speech.engines import BENCH_RECOGNISERS, BENCH_VOICES, VerbatimVoice, VoicePicker, default_voices
from linesim.speech.spoken import base_language

_USUAL_LINES = ("mobile",)
_USUAL_COUNT = 4


@dataclass(frozen=True)
class TtsAsked:
    files: list[Path]
    voices: list[str]
    kinds: list[str]
    count: int | None
    control_voice: str | None


def bench_tts(benching: Benching, asked: TtsAsked) -> int:
    project, language, stt = benching.project, benching.language, benching.project.config.run.stt
    engine_of(stt, BENCH_RECOGNISERS, "recogniser")
    usual = default_voices(language)[:2]
    if not usual and not (asked.voices and asked.control_voice):
        raise LinesimError(f'There are no default voices for "{language}". Give --voice and --control-voice.')
    engines = {name: _engine(name) for name in asked.voices or usual}
    rig, items = benching.rig(_USUAL_LINES, clean_first=True), _items(benching, asked)
    total = len(items) * len(rig.passes) * (len(engines) + 1)
    benching.announce(rig, total, _plan(items, list(engines), stt, total))
    if benching.dry_run:
        return 0
    with benching.engines() as stack:
        voices = [
            stack.enter_context(
                provider(name, BENCH_VOICES[engine](rest, language, project.secrets, project.folder))
            )
            for name, (engine, rest) in engines.items()
        ]
        control = Control(VoicePicker("piper", asked.control_voice, [], project.secrets).caller(language))
        voices.append(Provider[VerbatimVoice](CONTROL, control))
        trial = TtsTrial(
            rig, items, voices, benching.recogniser(stack, stt), control.name, benching.pass_rate
        )
        return benching.carry_out(trial.attempts(), total, trial.result, tts_report)


def _engine(voice: str) -> tuple[str, str]:
    if voice in BENCH_VOICES:
        raise LinesimError(
            f"--voice {voice} names no voice. Give a Piper voice, elevenlabs:ID or python:module:function."
        )
    if ":" not in voice or (voice.endswith(".onnx") and not voice.startswith("piper:")):
        return "piper", voice
    return engine_of(voice, BENCH_VOICES, "speech synthesiser")


def _items(benching: Benching, asked: TtsAsked) -> list[Item]:
    try:
        named = {kind_named(name) for each in asked.kinds for name in each.split(",")}
    except ValueError as error:
        raise LinesimError(f"--kind: {error}") from None
    kinds = [kind for kind in KINDS if kind in named or not named]
    if not asked.files:
        if base_language(benching.language) != "en":
            raise LinesimError(
                "The made-up items are English. For another language, name a file of your own."
            )
        return made_up(kinds, asked.count or _USUAL_COUNT, benching.project.config.run.seed)
    own = dict.fromkeys(item for file in asked.files for item in load_items(file, benching.language))
    items = [item for kind in kinds for item in [each for each in own if each.kind == kind][: asked.count]]
    if not items:
        raise LinesimError(f"None of the {pluralise(len(own), 'item')} is of a kind that --kind names.")
    return items


def _plan(items: list[Item], voices: list[str], listener: str, total: int) -> Iterator[str]:
    counts = {kind: sum(item.kind == kind for item in items) for kind in KINDS}
    yield f"Items: {', '.join(f'{count} of kind {kind}' for kind, count in counts.items() if count)}."
    characters = sum(len(item.text) for item in items)
    for name in voices:
        sentences = pluralise(len(items), "sentence")
        yield f"{name} will read {sentences}, of {characters:,} characters in all.{charged(name)}"
    yield f"{listener} will listen to {pluralise(total, 'reading')}, the control's among them.{charged(listener)}"

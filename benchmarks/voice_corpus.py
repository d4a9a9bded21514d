"""The healthy replies of `benchmarks.voice`, in a tuning half and a held-out half that share no recording."""

import gzip
import itertools
import re
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from benchmarks.words_clips import DATA, clip_audio, read_clips
from linesim.audio.files import read_audio
from linesim.audio.levels import SPEECH_DBOV, at_speech_level, gain, level_dbov
from linesim.audio.samples import SPEECH_RATE, Audio, change_tempo
from linesim.line.acoustics import noise_loop
from linesim.line.codecs import CODECS, Codec
from linesim.line.seeding import SeededRandom
from linesim.speech.cache import cache_dir
from linesim.speech.piper import open_piper
from tests.support.outside import PROMPT_FOLDERS

HALVES = ("tuning", "held_out")
WORDS_CACHE = cache_dir() / "benchmark"

_LANGUAGES = ("en", "es", "fr")
_PROMPTS_PER_LANGUAGE = 60
_CLIPS = 130
_PROMPT_LINE = re.compile(r"([\w-]+): *([^][()<>]+)")  # A transcript marks a tone or an effect with brackets.
_PROMPT_WORDS = range(2, 31)
_PROMPT_S = (0.5, 15)
_TRAINED_ON = "vm-"  # The classifier of the `audio` judge was trained on the prompts whose names begin so.

_PIPER_VOICES = ("en_US-john-medium", "en_US-ljspeech-medium", "en_US-kristin-medium", "en_GB-cori-high")

_QUIET_DBOV, _LOUD_DBOV = -35, -20
_FAST_PACE, _SLOW_PACE, _DEEP_PITCH = 1.3, 0.8, 0.85
STYLES = ("plain", "quiet", "loud", "fast", "slow", "deep and slow")
_AMBIENCES = (None, None, None, None, "babble", "babble", "kitchen", "street")
_AMBIENCE_UNDER_SPEECH_DB = 14


@dataclass(frozen=True)
class Source:
    """A recording or a synthesised sentence."""

    group: str
    voice: str
    language: str
    text: str
    load: Callable[[], Audio]


@dataclass(frozen=True)
class Reply:
    """A source in one style, with one codec, and with or without ambience."""

    half: str
    number: int
    source: Source
    style: str
    codec: str
    ambience: str | None

    def speech(self) -> Audio:
        """Return the source at the nominal level, with no style, codec or ambience."""
        return at_speech_level(self.source.load().at(SPEECH_RATE))

    def sent(self, margin_s: float) -> Audio:
        """Return the reply with its style, its margins and its ambience, before the codec."""
        speech = _styled(self.speech(), self.style)
        samples = np.pad(speech.samples, round(margin_s * speech.rate))
        if self.ambience:
            loop = noise_loop(self.ambience, speech.rate)
            start = SeededRandom(self.number, self.half).of("reply", "ambience").integers(len(loop))
            noise = loop.take(np.arange(len(samples)) + start, mode="wrap")
            speech_dbov = _QUIET_DBOV if self.style == "quiet" else SPEECH_DBOV
            samples += noise * gain(speech_dbov - _AMBIENCE_UNDER_SPEECH_DB - level_dbov(noise))
        return Audio(samples, speech.rate)


def healthy_replies(half: str) -> list[Reply]:
    prompts = [source for language in _LANGUAGES for source in _prompts(half, language)]
    sources = [*prompts, *_cached_clips(half), *_wide_band_sentences(half)]
    random, count = SeededRandom(0, half), len(sources)

    def spread(name: str, choices: tuple[str | None, ...]) -> list:
        """Return each choice equally often, in a seeded order."""
        return [choices[index % len(choices)] for index in random.of("corpus", name).permutation(count)]

    conditions = spread("style", STYLES), spread("codec", tuple(CODECS)), spread("ambience", _AMBIENCES)
    return [Reply(half, number, *row) for number, row in enumerate(zip(sources, *conditions, strict=True))]


def through_codec(audio: Audio, codec: Codec) -> Audio:
    samples = audio.at(codec.rate).samples
    samples = np.pad(samples, (0, round(codec.delay_s * codec.rate)))
    payloads = codec.encoder().encode(np.pad(samples, (0, -len(samples) % codec.packet_samples)))
    decoded = np.concatenate(list(map(codec.decoder().decode, payloads)))
    return Audio(decoded[round(codec.delay_s * codec.rate) :], codec.rate)


def _styled(speech: Audio, style: str) -> Audio:
    if style in ("quiet", "loud"):
        dbov = _QUIET_DBOV if style == "quiet" else _LOUD_DBOV
        return Audio(speech.samples * gain(dbov - SPEECH_DBOV), speech.rate)
    if style in ("fast", "slow"):
        return change_tempo(speech, _FAST_PACE if style == "fast" else _SLOW_PACE)
    if style == "deep and slow":
        return Audio(speech.at(round(speech.rate / _DEEP_PITCH)).samples, speech.rate)
    return speech


def _prompts(half: str, language: str) -> list[Source]:
    """Return Asterisk's prompts. Some have the same text under two names, and no text is in both halves."""
    package = f"asterisk-core-sounds-{language}"
    with gzip.open(
        f"/usr/share/doc/{package}/core-sounds-{language}.txt.gz", "rt", encoding="utf-8"
    ) as lines:
        texts = dict(found.groups() for line in lines if (found := _PROMPT_LINE.fullmatch(line.strip())))
    tuning_texts = {text for name, text in texts.items() if _half_of(name) == "tuning"}
    sources = []
    for name in sorted(texts, key=lambda name: zlib.crc32(f"{language} {name}".encode())):
        path = PROMPT_FOLDERS[language] / f"{name}.wav"
        if _half_of(name) != half or not path.is_file():
            continue
        if half == "held_out" and (name.startswith(_TRAINED_ON) or texts[name] in tuning_texts):
            continue
        duration_s = path.stat().st_size / 16_000
        if len(texts[name].split()) in _PROMPT_WORDS and _PROMPT_S[0] < duration_s < _PROMPT_S[1]:
            load = partial(read_audio, path)
            sources.append(Source(f"human, {language}", f"human:{package}", language, texts[name], load))
    return sources[:_PROMPTS_PER_LANGUAGE]


def _half_of(prompt: str) -> str:
    return HALVES[zlib.crc32(prompt.encode()) % 2]


def _cached_clips(half: str) -> Iterator[Source]:
    """Yield the clips of `benchmarks.words`, with the voices in turn. They have passed a G.711 line already."""
    clips = sorted(
        (clip for clip in read_clips(half) if clip.voice != "human:asterisk"), key=lambda c: c.voice
    )
    by_voice = [list(group) for _, group in itertools.groupby(clips, lambda clip: clip.voice)]
    in_turn = filter(None, itertools.chain.from_iterable(itertools.zip_longest(*by_voice)))
    for clip in itertools.islice(in_turn, _CLIPS):
        engine = clip.voice.partition(":")[0]
        load = partial(clip_audio, clip, WORDS_CACHE / "clips" / half, None)
        yield Source(
            "human, en" if engine == "human" else engine.title(), clip.voice, "en", clip.spoken, load
        )


def _wide_band_sentences(half: str) -> Iterator[Source]:
    """Yield right replies that resemble faults, such as lists and repeated digits."""
    sentences = (DATA / f"voice_sentences_{half}.txt").read_text(encoding="utf-8").splitlines()
    for name in _PIPER_VOICES:
        voice = open_piper(name)
        for text in sentences:
            yield Source("Piper", f"piper:{name}", "en", text, partial(voice.say, text))

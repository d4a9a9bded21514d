"""Trains the networks of linesim/audio/cuts.py on whole and on cut edges of phrases, and writes their weights.

    python -m scripts.make_cut_classifier VOICES

VOICES has a folder of clean clips for each voice, as scripts/make_voice_classifier.py gathers them. Asterisk's digits,
letters and other short prompts are used too, since they are trimmed tightly and many begin with a vowel.
"""

import sys
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple, get_args

import numpy as np

from benchmarks.voice_corpus import through_codec
from linesim.audio.cuts import INSIDE_MS, OUTSIDE_MS, WEIGHTS, End, edge_features, edge_samples
from linesim.audio.edges import AUDIBLE_DBOV
from linesim.audio.files import read_audio
from linesim.audio.levels import SPEECH_DBOV, at_speech_level, envelope_dbov, gain, level_dbov
from linesim.audio.samples import SPEECH_RATE, Audio, Samples
from linesim.audio.speech_clip import RATE, runs_of
from linesim.line.acoustics import noise_loop
from linesim.line.codecs import CODECS
from scripts.make_transient_classifier import train

_PROMPTS = Path("/usr/share/asterisk/sounds")
_BENCHMARK_SPEAKERS = (
    "Allison",
    "June",
)  # Only their prompts in subfolders are never in the voice benchmark.
_NOT_SPEECH = ("silence", "beep", "tone", "monkeys")
_SMALLEST_BYTES = 4000
_BATCHES: dict[End, int] = {"start": 240, "end": 120}
_STEPS: dict[End, int] = {"start": 3000, "end": 10_000}  # With more, the network learns the starts by heart.
_EDGES_PER_BATCH, _CUT_SHARE = 100, 0.4
_CODECS = (*["pcmu"] * 7, *["pcma"] * 3, *["opus"] * 6, "g722", "g722", "gsm", "g729")
_AMBIENCES = ("babble", "kitchen", "street", "white")
_MS = SPEECH_RATE // 1000
_OUTSIDE, _INSIDE = (OUTSIDE_MS + 20) * _MS, (INSIDE_MS + 20) * _MS
_PAUSE_MS, _SHORTEST_PHRASE_MS, _WHOLE_MS = 130, 200, 60
_AUDIBLE_CUT_DBOV = SPEECH_DBOV - 22


class Phrase(NamedTuple):
    """A phrase at the nominal level with the silence on both sides of it, and the samples at which it sounds."""

    samples: Samples
    start: int
    stop: int

    def reversed(self) -> "Phrase":
        return Phrase(self.samples[::-1], len(self.samples) - self.stop, len(self.samples) - self.start)


def read_voices(folder: Path) -> list[list[Phrase]]:
    groups = [sorted(voice.glob("*.wav")) for voice in sorted(folder.iterdir())]
    for speaker in sorted(_PROMPTS.glob("??_??_?_*")):
        pattern = "*/*.wav" if speaker.name.endswith(_BENCHMARK_SPEAKERS) else "**/*.wav"
        groups.append([each for each in sorted(speaker.glob(pattern)) if _is_speech(each)])
    voices = [[phrase for path in paths for phrase in _phrases(read_audio(path))] for paths in groups]
    return [voice for voice in voices if voice]


def _is_speech(path: Path) -> bool:
    return path.stat().st_size > _SMALLEST_BYTES and not any(word in str(path) for word in _NOT_SPEECH)


def _phrases(audio: Audio) -> Iterator[Phrase]:
    samples = np.pad(at_speech_level(audio.at(SPEECH_RATE)).samples, _INSIDE)
    is_quiet = envelope_dbov(samples, 2 * _MS) < AUDIBLE_DBOV
    pauses = [(2 * _MS * a, 2 * _MS * b) for a, b in runs_of(is_quiet) if 2 * (b - a) >= _PAUSE_MS]
    for (first, start), (stop, last) in pairwise(pauses):
        if stop - start >= _SHORTEST_PHRASE_MS * _MS:
            yield Phrase(samples[first:last], start - first, stop - first)


def make_examples(
    voices: Sequence[Sequence[Phrase]], end: End, random: np.random.Generator
) -> tuple[Samples, Samples]:
    """Return the features of edges, and whether each is a cut. A batch has one pitch, ambience and codec."""
    shares = np.array([len(voice) ** 0.6 for voice in voices])
    rows, labels = [], []
    for _ in range(_BATCHES[end]):
        are_cut = random.random(_EDGES_PER_BATCH) < _CUT_SHARE
        edges, numbers = [], random.choice(len(voices), len(are_cut), p=shares / shares.sum())
        for is_cut, number in zip(are_cut, numbers, strict=True):
            phrase = voices[number][random.integers(len(voices[number]))]
            edge = (_cut if is_cut else _whole)(phrase if end == "start" else phrase.reversed(), end, random)
            edge[-20 * _MS :] *= np.linspace(1, 0, 20 * _MS)
            edges.append(edge if end == "start" else edge[::-1])
        pace, gain_db = random.integers(17, 24) / 20, random.uniform(-9, 6)
        heard = _through_line(np.concatenate(edges), pace, gain_db, random)
        for index, (is_cut, edge) in enumerate(zip(are_cut, edges, strict=True)):
            at = index * len(edge) + (_OUTSIDE if end == "start" else _INSIDE)
            samples = edge_samples(heard, end, round(at / _MS / pace + random.uniform(-4, 4)))
            features = edge_features(samples, SPEECH_DBOV + gain_db + random.uniform(-2.5, 1.5))
            if features is not None:
                rows.append(features)
                labels.append(is_cut)
    return np.array(rows), np.array(labels, np.float32)


def _whole(phrase: Phrase, end: End, random: np.random.Generator) -> Samples:
    """Return an edge that lacks no word. Some are trimmed at the first loud sample or frame, as a noise gate does."""
    style, at = random.random(), phrase.start
    if style < 0.45:
        return _around(phrase.samples, at)
    if style < 0.7:
        threshold = gain(random.uniform(-54, -36 if end == "start" else -40))
        at = int(np.argmax(np.abs(phrase.samples) > threshold))
    else:
        frame, first = random.choice((5, 10, 20)) * _MS, random.integers(20 * _MS)
        is_open = envelope_dbov(phrase.samples[first:], frame) > random.uniform(-58, -42)
        at = first + frame * int(np.argmax(is_open))
    edge = _around(phrase.samples, at)
    edge[:_OUTSIDE] = 0
    return _around(edge, max(_OUTSIDE, _OUTSIDE + min(phrase.start - at, 100 * _MS)))


def _cut(phrase: Phrase, end: End, random: np.random.Generator) -> Samples:
    """Return an edge that is cut where there is sound. Some have a short fade."""
    for at in random.integers(phrase.start + _WHOLE_MS * _MS, phrase.stop - _WHOLE_MS * _MS, 8):
        if level_dbov(phrase.samples[at : at + 8 * _MS]) > _AUDIBLE_CUT_DBOV:
            break
    edge = _around(phrase.samples, at)
    edge[:_OUTSIDE] = 0
    fade = random.integers((2 if end == "start" else 8) * _MS) if random.random() < 0.1 else 0
    edge[_OUTSIDE : _OUTSIDE + fade] *= np.linspace(0, 1, fade)
    return edge


def _around(samples: Samples, at: int) -> Samples:
    places = np.arange(at - _OUTSIDE, at + _INSIDE)
    return samples.take(places, mode="clip") * ((places >= 0) & (places < len(samples)))


def _through_line(samples: Samples, pace: float, gain_db: float, random: np.random.Generator) -> Samples:
    samples = Audio(samples, round(SPEECH_RATE * pace)).at(SPEECH_RATE).samples
    if random.random() < 0.3:
        loop = noise_loop(random.choice(_AMBIENCES), SPEECH_RATE)
        noise = loop.take(np.arange(len(samples)) + random.integers(len(loop)), mode="wrap")
        samples = samples + noise * gain(SPEECH_DBOV - random.uniform(12, 40) - level_dbov(loop))
    audio = Audio(samples * gain(gain_db), SPEECH_RATE)
    return through_codec(audio, CODECS[random.choice(_CODECS)]).at(RATE).samples


def main(folder: Path) -> None:
    random, voices, stored = np.random.default_rng(0), read_voices(folder), {}
    for end in get_args(End):
        features, labels = make_examples(voices, end, random)
        print(f"{end}: {len(labels)} edges, of which {labels.sum():.0f} are cuts", flush=True)
        stored |= {
            f"{end}_{name}": each for name, each in train(features, labels, random, _STEPS[end]).items()
        }
    np.savez(WEIGHTS, allow_pickle=False, **stored)


if __name__ == "__main__":
    main(Path(sys.argv[1]))

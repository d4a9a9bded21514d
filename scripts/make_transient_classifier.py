"""Trains the network of linesim/audio/transients.py on speech to which it adds gaps and clicks, and writes its weights.

    python -m scripts.make_transient_classifier VOICES

VOICES has a folder of clean clips for each voice, as scripts/make_voice_classifier.py gathers them. The
tuning half of the voice benchmark's replies is used too.
"""

import argparse
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import get_args

import numpy as np

from benchmarks.voice_corpus import healthy_replies, through_codec
from linesim.audio.files import read_audio
from linesim.audio.levels import SPEECH_DBOV, at_speech_level, envelope_dbov, gain, level_dbov
from linesim.audio.samples import SPEECH_RATE, Audio, Samples, change_tempo, silence
from linesim.audio.speech_clip import SpeechClip
from linesim.audio.transients import WEIGHTS, Shape, classify, hidden_layer, transient_features
from linesim.line.acoustics import noise_loop
from linesim.line.codecs import CODECS

_BENCHMARK_SPEAKERS = ("Allison", "June")
_CODECS = ("pcmu", "pcmu", "pcmu", "pcma", "pcma", "g722", "g722", "opus", "opus", "gsm")
_AMBIENCES = ("babble", "kitchen", "street", "white")
_MS = SPEECH_RATE // 1000
_MARGIN_MS, _LAST_MS = 100, 1100
_AT_FAULT_MS: dict[Shape, int] = {"rise": 9, "fall": 9, "click": 3}
_NEAR_FAULT_MS = 24  # A change that is this near a fault, and not at it, is left out.
_HIDDEN, _BATCH, _STEPS = 96, 256, 20_000
_LEARNING_RATE, _WEIGHT_DECAY, _INPUT_NOISE = 4e-3, 0.04, 0.025

Examples = dict[Shape, tuple[Samples, Samples]]
"""The features and the labels of the changes of each shape."""


def make_examples(voices: Sequence[Sequence[Audio]], clips: int, random: np.random.Generator) -> Examples:
    shares = np.array([sum(clip.duration_s for clip in voice) ** 0.6 for voice in voices])
    ambiences = [noise_loop(name, SPEECH_RATE) for name in _AMBIENCES]
    rows: dict[Shape, list[tuple[Samples, bool]]] = {shape: [] for shape in get_args(Shape)}
    for number in random.choice(len(voices), clips, p=shares / shares.sum()):
        speech = _styled(voices[number][random.integers(len(voices[number]))], random)
        samples, faults_ms = _with_gaps(speech, random)
        faults_ms["click"] = _add_clicks(samples, random) if random.random() < 0.4 else []
        if random.random() < 0.1:
            _add_typing(samples, random)
        if random.random() < 0.4:
            samples = samples + _ambience(ambiences[random.integers(len(ambiences))], len(samples), random)
        audio = Audio(np.pad(samples, _MARGIN_MS * _MS) * gain(random.uniform(-10, 4)), SPEECH_RATE)
        heard = through_codec(audio, CODECS[random.choice(_CODECS)])
        clip = SpeechClip(heard, [(0, round(heard.duration_s * 1000))])
        for shape, (times, features) in transient_features(clip).items():
            for at_ms, row in zip(times - _MARGIN_MS, features, strict=True):
                distance_ms = min((abs(at_ms - each) for each in faults_ms[shape]), default=np.inf)
                if not _AT_FAULT_MS[shape] < distance_ms < _NEAR_FAULT_MS:
                    rows[shape].append((row, distance_ms <= _AT_FAULT_MS[shape]))
    return {
        shape: (np.array([row for row, _ in found]), np.array([label for _, label in found], np.float32))
        for shape, found in rows.items()
    }


def _styled(speech: Audio, random: np.random.Generator) -> Samples:
    """Return healthy speech at another pitch and pace. Some is trimmed tightly, and some goes through a noise gate."""
    speech = Audio(speech.at(round(SPEECH_RATE * random.uniform(0.85, 1.2), -2)).samples, SPEECH_RATE)
    if random.random() < 0.3:
        speech = change_tempo(speech, random.uniform(0.8, 1.5))
    samples, style = at_speech_level(speech).samples, random.random()
    if style < 0.2:
        is_open = envelope_dbov(samples, 10 * _MS) > random.uniform(-58, -44)
        is_open = np.convolve(is_open, np.ones(random.integers(1, 6)))[: len(is_open)] > 0
        return samples[: len(is_open) * 10 * _MS] * np.repeat(is_open, 10 * _MS)
    loud = np.flatnonzero(np.abs(samples) > gain(random.uniform(-50, -38)))
    return samples[loud[0] : loud[-1]] if style < 0.5 else samples


def _with_gaps(samples: Samples, random: np.random.Generator) -> tuple[Samples, dict[Shape, list[float]]]:
    """Return the speech with gaps in it, and the times of their rises and of their falls.

    One gap replaces the middle of the speech, so that its natural start and end are not rare among the examples.
    """
    cuts_ms: dict[Shape, list[float]] = {"rise": [], "fall": []}
    position = 0
    fade = np.linspace(0, 1, random.integers(8 * _MS) if random.random() < 0.15 else 0, dtype=np.float32)
    parts, at_ms = [], 0.0
    while (end := min(position + int(random.uniform(200, 800) * _MS), len(samples))) - position > len(fade):
        part = samples[position:end].copy()
        if position:
            part[: len(fade)] *= fade
            cuts_ms["rise"].append(at_ms)
        if end < len(samples):
            part[len(part) - len(fade) :] *= fade[::-1]
            cuts_ms["fall"].append(at_ms + len(part) / _MS)
        parts += [part, silence(int(random.uniform(20, 80) * _MS))]
        position = max(end, len(samples) - _LAST_MS * _MS)
        at_ms += (len(part) + len(parts[-1])) / _MS
    return np.concatenate(parts), cuts_ms


def _add_clicks(samples: Samples, random: np.random.Generator) -> list[float]:
    """Add pulses, pops and short runs of random samples, and return their times."""
    times_ms = []
    for position in range(0, len(samples) - 200 * _MS, 250 * _MS):
        start, length = position + random.integers(180 * _MS), round(2 ** random.uniform(1, 5.7))
        shapes = (
            np.ones(length),
            np.exp(-3 * np.arange(length) / length),
            random.uniform(-1, 1, length),
            random.uniform(0, 1, length) * (random.random(length) < 0.5),
        )
        click = shapes[random.integers(len(shapes))] * random.choice((-1, 1)) * random.uniform(0.2, 1)
        samples[start : start + length] *= random.integers(2)
        samples[start : start + length] += click
        times_ms.append((start + length / 2) / _MS)
    return times_ms


def _add_typing(samples: Samples, random: np.random.Generator) -> None:
    """Add keystrokes, which are healthy. Unlike a click, each dies away over several milliseconds."""
    peak, decay = gain(random.uniform(-36, -18)), random.uniform(3, 12) * _MS
    envelope = peak * np.exp(-np.arange(60 * _MS) / decay)
    for start in random.integers(max(len(samples) - len(envelope), 1), size=len(samples) // (150 * _MS)):
        samples[start : start + len(envelope)] += envelope * random.standard_normal(len(envelope))


def _ambience(loop: Samples, length: int, random: np.random.Generator) -> Samples:
    samples = loop.take(np.arange(length) + random.integers(len(loop)), mode="wrap")
    return samples * gain(SPEECH_DBOV - random.uniform(12, 30) - level_dbov(loop))


def train(
    features: Samples, labels: Samples, random: np.random.Generator, steps: int = _STEPS
) -> dict[str, Samples]:
    """Minimise the cross-entropy with AdamW."""
    inputs = features.shape[1]
    weights = {
        "hidden": random.normal(0, inputs**-0.5, (inputs, _HIDDEN)).astype(np.float32),
        "hidden_bias": silence(_HIDDEN),
        "output": random.normal(0, _HIDDEN**-0.5, _HIDDEN).astype(np.float32),
        "output_bias": silence(1),
    }
    first, second = ({name: np.zeros_like(each) for name, each in weights.items()} for _ in range(2))
    for step in range(1, steps):
        batch = random.integers(len(labels), size=_BATCH)
        rows = features[batch] + _INPUT_NOISE * random.standard_normal((_BATCH, inputs), np.float32)
        hidden = hidden_layer(rows, weights)
        error = ((1 + np.tanh(classify(rows, weights) / 2)) / 2 - labels[batch]) / _BATCH
        hidden_error = np.outer(error, weights["output"]) * (hidden > 0)
        gradients = {
            "hidden": rows.T @ hidden_error,
            "hidden_bias": hidden_error.sum(axis=0),
            "output": error @ hidden,
            "output_bias": error.sum(),
        }
        rate = _LEARNING_RATE * min(step / 100, 1 - step / steps)
        for name, gradient in gradients.items():
            first[name] += 0.1 * (gradient - first[name])
            second[name] += 0.01 * (gradient**2 - second[name])
            weights[name] -= rate * (
                first[name] / (np.sqrt(second[name]) + 1e-7) + _WEIGHT_DECAY * weights[name]
            )
    return weights


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("voices", type=Path)
    parser.add_argument("--clips", type=int, default=6500)
    parser.add_argument("--steps", type=int, default=_STEPS)
    parser.add_argument("--output", type=Path, default=WEIGHTS)
    options = parser.parse_args()
    random = np.random.default_rng(0)
    voices: dict[str, list[Audio]] = defaultdict(list)
    for path in sorted(options.voices.glob("*/*.wav")):
        if not path.parent.name.endswith(_BENCHMARK_SPEAKERS):  # Their prompts may be held out.
            voices[path.parent.name].append(read_audio(path))
    for reply in healthy_replies("tuning"):
        voices[reply.source.voice].append(reply.speech())
    stored = {}
    for shape, (features, labels) in make_examples(list(voices.values()), options.clips, random).items():
        print(f"{shape}: {len(labels)} changes, of which {labels.sum():.0f} are faults", flush=True)
        weights = train(features, labels, random, options.steps)
        stored |= {f"{shape}_{name}": each for name, each in weights.items()}
    np.savez(options.output, allow_pickle=False, **stored)


if __name__ == "__main__":
    main()

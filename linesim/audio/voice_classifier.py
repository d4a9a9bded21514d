"""A small convolutional network that tells one voice from two, from one at the wrong speed, and from other sounds.

scripts/make_voice_classifier.py trains it on the rows of `voice_features`.
"""

from collections.abc import Mapping
from functools import cache
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from linesim.audio.samples import Samples

ONE_VOICE, NOT_SPEECH, MIXED, ALTERNATING = range(4)
SPEEDS = dict(enumerate((1 / 3, 1 / 2, 2 / 3, 3 / 2, 2.0, 3.0), 4))
"""The classes of speech that is played at the wrong rate, each with its speed."""

WEIGHTS = Path(__file__).with_suffix(".npz")
CONVOLUTIONS = ((4, 2), (4, 2), (4, 2), (3, 1))
"""The kernel size and the stride of each layer."""
FRAMES_PER_STEP = 8
RECEPTIVE_FRAMES = 38

Weights = Mapping[str, Samples]


@cache
def trained_weights() -> Weights:
    with np.load(WEIGHTS) as stored:
        return {name: stored[name].astype(np.float32) for name in stored.files}


def embed(features: Samples, weights: Weights) -> Samples:
    """Return one row for each step of `FRAMES_PER_STEP` frames."""
    rows = (features - weights["mean"]) / weights["deviation"]
    for number, (kernel, stride) in enumerate(CONVOLUTIONS):
        rows = np.maximum(dense(patches(rows, kernel, stride), weights, f"convolution{number}"), 0)
    return rows


def class_probabilities(mean_embeddings: Samples, weights: Weights) -> Samples:
    """Classify stretches of audio, each by the mean of its rows from `embed`."""
    return softmax(dense(np.maximum(dense(mean_embeddings, weights, "hidden"), 0), weights, "output"))


def patches(rows: Samples, kernel: int, stride: int) -> Samples:
    """Join each `kernel` rows into one, so that a convolution is a product of matrices."""
    windows = sliding_window_view(rows, kernel, axis=-2)[..., ::stride, :, :].swapaxes(-1, -2)
    return np.ascontiguousarray(windows).reshape(*windows.shape[:-2], -1)


def dense(rows: Samples, weights: Weights, layer: str) -> Samples:
    products = rows.reshape(-1, rows.shape[-1]) @ weights[layer] + weights[f"{layer}_bias"]
    return products.reshape(*rows.shape[:-1], -1)


def softmax(scores: Samples) -> Samples:
    powers = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return np.asarray(powers / powers.sum(axis=-1, keepdims=True))

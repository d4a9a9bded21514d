"""Trains the network of linesim/audio/voice_classifier.py with AdamW."""

from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy.special import expit

from linesim.audio.samples import Flags, Samples
from linesim.audio.voice_classifier import (
    CONVOLUTIONS,
    FRAMES_PER_STEP,
    RECEPTIVE_FRAMES,
    SPEEDS,
    Weights,
    dense,
    patches,
    softmax,
)

_CHANNELS = (64, 64, 80, 96)
_HIDDEN = 64
_BATCH = 32
_LEARNING_RATE, _WEIGHT_DECAY = 3e-3, 0.1
_SHORTEST_CROP = 78
_INPUT_NOISE = 0.1
_MARKS_WEIGHT = 4


def train(features: Samples, marks: Flags, labels: NDArray[np.intp], epochs: int) -> dict[str, Samples]:
    """The network also learns to predict the marks of each step, which teach it far more than one label can."""
    random = np.random.default_rng(0)
    sample = features[::8].astype(np.float32)
    mean, deviation = sample.mean(axis=(0, 1)), sample.std(axis=(0, 1))
    weights = _initial_weights(features.shape[-1], random)
    first, second = ({name: np.zeros_like(each) for name, each in weights.items()} for _ in range(2))
    batches = len(labels) // _BATCH
    for epoch in range(epochs):
        losses = []
        order = random.permutation(len(labels))[: batches * _BATCH].reshape(batches, _BATCH)
        for step, batch in enumerate(order, epoch * batches + 1):
            length = random.integers(_SHORTEST_CROP, features.shape[1] + 1)
            start = random.integers(features.shape[1] - length + 1)
            inputs = (features[batch, start : start + length] - mean) / deviation
            inputs += _INPUT_NOISE * random.standard_normal((_BATCH, 1, len(mean)), np.float32)
            loss, gradients = _loss_and_gradients(
                inputs, _by_step(marks[batch, start : start + length]), labels[batch], weights
            )
            losses.append(loss)
            rate = _LEARNING_RATE * min(step / 100, 1 - step / (epochs * batches))
            for name, gradient in gradients.items():
                first[name] += 0.1 * (gradient - first[name])
                second[name] += 0.01 * (gradient**2 - second[name])
                change = first[name] / (np.sqrt(second[name]) + 1e-7)
                weights[name] -= rate * (change + _WEIGHT_DECAY * weights[name])
        print(f"epoch {epoch + 1}: loss {np.mean(losses):.3f}", flush=True)
    del weights["marks"], weights["marks_bias"]
    return weights | {"mean": mean, "deviation": deviation}


def _by_step(marks: Flags) -> Samples:
    """Return the share of overlap, and whether there is a cut, in the middle of what each step sees."""
    seen = sliding_window_view(marks, RECEPTIVE_FRAMES, axis=1)[:, ::FRAMES_PER_STEP, :, 13:25]
    return np.stack([seen[:, :, 0].mean(axis=-1), seen[:, :, 1].any(axis=-1)], axis=-1).astype(np.float32)


def _initial_weights(inputs: int, random: np.random.Generator) -> dict[str, Samples]:
    shapes = {
        "hidden": (_CHANNELS[-1], _HIDDEN),
        "output": (_HIDDEN, max(SPEEDS) + 1),
        "marks": (_CHANNELS[-1], 2),
    }
    for number, (before, after) in enumerate(pairwise((inputs, *_CHANNELS))):
        shapes[f"convolution{number}"] = (CONVOLUTIONS[number][0] * before, after)
    weights = {}
    for name, shape in shapes.items():
        weights[name] = random.normal(0, (2 / shape[0]) ** 0.5, shape).astype(np.float32)
        weights[f"{name}_bias"] = np.zeros(shape[1], np.float32)
    return weights


def _loss_and_gradients(
    rows: Samples, marks: Samples, labels: NDArray[np.intp], weights: Weights
) -> tuple[float, dict[str, Samples]]:
    """Return the cross-entropy of a batch, and its gradient by backpropagation."""
    gradients = {}

    def backward(layer: str, inputs: Samples, error: Samples) -> None:
        flat = error.reshape(-1, error.shape[-1])
        gradients[layer] = inputs.reshape(len(flat), -1).T @ flat
        gradients[f"{layer}_bias"] = flat.sum(axis=0)

    joined, outputs = [], []
    for number, (kernel, stride) in enumerate(CONVOLUTIONS):
        joined.append(patches(rows, kernel, stride))
        rows = np.maximum(dense(joined[-1], weights, f"convolution{number}"), 0)
        outputs.append(rows)
    pooled = rows.mean(axis=1)
    hidden = np.maximum(dense(pooled, weights, "hidden"), 0)
    error = softmax(dense(hidden, weights, "output"))
    right = np.arange(len(labels)), labels
    loss = float(-np.log(error[right] + 1e-9).mean())

    error[right] -= 1
    backward("output", hidden, error)
    error = error @ weights["output"].T * (hidden > 0)
    backward("hidden", pooled, error)
    error = (error @ weights["hidden"].T / rows.shape[1])[:, np.newaxis]
    mark_error = (expit(dense(rows, weights, "marks")) - marks) * _MARKS_WEIGHT / rows.shape[1]
    backward("marks", rows, mark_error)
    error = error + mark_error @ weights["marks"].T
    for number, (kernel, stride) in reversed(list(enumerate(CONVOLUTIONS))):
        layer, error = f"convolution{number}", error * (outputs[number] > 0)
        backward(layer, joined[number], error)
        if number:
            batch, steps, channels = error.shape
            spread = (error.reshape(-1, channels) @ weights[layer].T).reshape(batch, steps, kernel, -1)
            error = np.zeros_like(outputs[number - 1])
            for offset in range(kernel):
                error[:, offset : offset + steps * stride : stride] += spread[:, :, offset]
    return loss, gradients

"""Finds two replies that take turns in chunks of one length.

At each cut between two such chunks, the sound does not go on from the moment before. It goes on from the cut before,
where its own reply broke off. In one reply that is so only by chance, and never at a steady beat.
"""

from typing import Any

import numpy as np
import scipy  # Its subpackages load on first use, which spares a text run.
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from linesim.audio.detector import Span
from linesim.audio.samples import Samples
from linesim.audio.voice_features import RATE, loud_level_dbov

_HOP_MS = 5
_HOP = RATE * _HOP_MS // 1000
_WINDOW_HOPS = 4
_WINDOW = np.hanning(_WINDOW_HOPS * _HOP + 2)[1:-1].astype(np.float32) ** 0.75
_BINS = slice(2, 70)  # These run from 100 to 3500 Hz.
_CHUNKS = np.arange(40 // _HOP_MS, 520 // _HOP_MS)
_SILENT_DB = 32
_COMPRESSION = 0.2
_DRIFT_PENALTY = 0.2  # A chunk need not be a whole number of hops long.
_CUT_PENALTY, _MOST_FOR_ONE_CUT = 0.04, 0.38
_ENOUGH_EVIDENCE = 1.35


def find_alternation(samples: Samples) -> Span | None:
    """Return the stretch of narrowband audio with the clearest series of such cuts, if it has one."""
    totals, starts = _accumulate(_evidence(samples))
    last, chunk = np.unravel_index(totals.argmax(), totals.shape)
    if totals[last, chunk] < _ENOUGH_EVIDENCE:
        return None
    return Span(
        max(int(starts[last, chunk] - _CHUNKS[chunk]), 0) * _HOP_MS, int(last + _CHUNKS[chunk]) * _HOP_MS
    )


def _evidence(samples: Samples) -> Samples:
    """Return, for each moment and chunk length, how much better the sound goes on from one chunk earlier."""
    windows = sliding_window_view(samples, len(_WINDOW))[::_HOP] * _WINDOW
    power = np.abs(scipy.fft.rfft(windows)[:, _BINS]) ** 2
    levels = 10 * np.log10(power.sum(axis=1) + 1e-12)
    sounds = levels > loud_level_dbov(levels) - _SILENT_DB
    after = (power / (power.mean() + 1e-12) + 1e-4) ** _COMPRESSION
    lead = _WINDOW_HOPS + _CHUNKS[-1]
    before, sounded = np.pad(after, ((lead, 0), (0, 0))), np.pad(sounds, (lead, 0))

    def by_lag(values: NDArray[Any]) -> NDArray[Any]:
        return sliding_window_view(values, _CHUNKS[-1] + 1, axis=0)[: len(after), ..., ::-1]

    products = (after[:, np.newaxis, :] @ by_lag(before)[..., ::-1])[:, 0, ::-1]
    squares = np.sum(after**2, axis=1, keepdims=True) + by_lag(np.sum(before**2, axis=1)) - 2 * products
    distances = np.sqrt(np.maximum(squares, 1e-6))
    direct, resumed = distances[:, :1], distances[:, _CHUNKS]
    evidence = np.minimum((direct - resumed) / (direct + resumed), _MOST_FOR_ONE_CUT)
    # A cut to or from silence is no evidence for two replies, since gaps in one reply look the same.
    all_sound = sounds[:, np.newaxis] & by_lag(sounded)[:, :1] & by_lag(sounded)[:, _CHUNKS]
    return np.asarray(np.where(all_sound, evidence, np.minimum(evidence, 0) / 2) - _CUT_PENALTY, np.float32)


def _accumulate(evidence: Samples) -> tuple[Samples, NDArray[np.int32]]:
    """Return the evidence of the best series of cuts that ends at each moment, and the moment of its first cut."""
    lead, block, columns = _CHUNKS[-1] + 1, _CHUNKS[0] - 1, np.arange(len(_CHUNKS))
    totals = np.zeros((lead + len(evidence), len(_CHUNKS)), np.float32)
    starts = np.zeros(totals.shape, np.int32)
    drifts = np.array([0, -1, 1]).reshape(-1, 1, 1)
    for first in range(0, len(evidence), block):
        moments = np.arange(first, min(first + block, len(evidence)))[:, np.newaxis]
        earlier = lead + moments - _CHUNKS
        options = totals[earlier + drifts, columns] - _DRIFT_PENALTY * np.abs(drifts)
        best = options.max(axis=0)
        here = slice(lead + first, lead + first + len(moments))
        totals[here] = np.maximum(best, 0) + evidence[first : first + block]
        starts[here] = np.where(
            best > 0, starts[earlier + drifts.ravel()[options.argmax(axis=0)], columns], moments
        )
    return totals[lead:], starts[lead:]

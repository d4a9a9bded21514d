"""Finds speech that is followed at once by the same speech, whether that is the same audio or is synthesised again.

The speech is aligned with its own past (Smith-Waterman, over cepstra). An alignment that is at least as long as its
lag is a repetition, and the ratio of the two gives the number of rounds.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import scipy  # Its subpackages load on first use, which spares a text run.
from numpy.typing import NDArray

from linesim.audio.detector import Span
from linesim.audio.levels import envelope_dbov
from linesim.audio.samples import Audio, Samples
from linesim.audio.voice_features import HOP, HOP_MS, RATE, log_mel, loud_level_dbov, power_spectra, unit_rows

_STEP = 2  # Every second frame is used.
_STEP_MS = _STEP * HOP_MS
_PAUSE_DB, _OVER_AMBIENCE_DB, _NEAREST_PAUSE_DB = 26, 5, 13
_MEL_FLOOR = 1e-3
_CEPSTRA = 14

_SHORTEST_LAG, _LONGEST_LAG = 160 // _STEP_MS, 30_000 // _STEP_MS
_NEUTRAL_LIKENESS = 0.5  # A pair of frames that is less alike than this counts against an alignment.
_WARP_PENALTY = 0.3
_LEAST_SCORE = 6.0
_LEAST_ROUNDS = 1.85
_WORD_FRAMES = 160 // _STEP_MS
_MAX_REPETITIONS = 4
_SHORTER_LAG, _SAME_SHARE, _SAME_ROUNDS_LIKENESS = 0.7, 0.9, 0.6


@dataclass(frozen=True)
class Repetition:
    """A stretch of speech that is made of rounds that sound the same. Times count from the start of the audio."""

    start_ms: int
    second_round_ms: int
    end_ms: int
    rounds: int
    round_ms: int
    """The length of one round, without its pauses."""
    pause_ms: int
    """The pause before the second round."""
    share: float
    """The part of all the speech that the rounds make up."""
    likeness: float
    """The mean similarity of a round and the one before, which is 1 for the same audio."""
    worst_likeness: float
    """The same for the 160 ms in which a typical round differs most. It is low if one word differs."""


def find_repetitions(audio: Audio, speech: Sequence[Span]) -> Iterator[Repetition]:
    """Yield the repetitions within the spans of speech, the clearest first."""
    samples = audio.at(RATE).samples
    frames = _speech_frames(samples, speech)
    if len(frames) < 3 * _SHORTEST_LAG:
        return
    rows = _cepstra(samples, frames)
    scores, moves = _align_with_past(rows)
    for _ in range(_MAX_REPETITIONS):
        last, lag = np.unravel_index(scores.argmax(), scores.shape)
        if scores[last, lag] < _LEAST_SCORE:
            return
        later, earlier = _trace_back(moves, int(last), int(lag))
        found = _describe(rows, frames * HOP_MS, later, earlier)
        # A loop also aligns with itself several rounds back, and by chance it may fit best there.
        while (shorter := scores[last, : int(lag * _SHORTER_LAG)]).max(initial=0) >= _LEAST_SCORE:
            lag = shorter.argmax()
            finer = _describe(rows, frames * HOP_MS, *_trace_back(moves, int(last), int(lag)))
            is_finer = (
                finer.round_ms < _SHORTER_LAG * found.round_ms and finer.share >= _SAME_SHARE * found.share
            )
            if is_finer and finer.worst_likeness >= _SAME_ROUNDS_LIKENESS:
                found = finer
        scores[earlier[0] : last + len(scores[0]) // 8 + 1] = 0
        yield found


def _speech_frames(samples: Samples, speech: Sequence[Span]) -> NDArray[np.intp]:
    """Return the frames of the spans without their pauses, whose lengths may differ from round to round."""
    levels = envelope_dbov(samples, HOP * _STEP)
    inside = np.zeros(len(levels), np.bool_)
    for span in speech:
        inside[max(span.start_ms // _STEP_MS, 0) : max(span.end_ms // _STEP_MS + 1, 0)] = True
    if not inside.any():
        return np.flatnonzero(inside)
    loud, ambience = loud_level_dbov(levels[inside]), float(np.percentile(levels, 10))
    least = min(max(loud - _PAUSE_DB, ambience + _OVER_AMBIENCE_DB), loud - _NEAREST_PAUSE_DB)
    return np.flatnonzero(inside & (levels > least)) * _STEP


def _cepstra(samples: Samples, frames: NDArray[np.intp]) -> Samples:
    """Return rows of unit length, from which all that the frames have in common, such as the voice, is removed."""
    cepstra = scipy.fft.dct(log_mel(power_spectra(samples, frames), _MEL_FLOOR), norm="ortho")[:, :_CEPSTRA]
    cepstra -= cepstra.mean(axis=0)
    cepstra /= np.sqrt(cepstra.std(axis=0) + 1e-3)
    padded = np.pad(cepstra, ((1, 1), (0, 0)), "edge")
    return unit_rows(np.hstack([padded[:-2], cepstra, padded[2:]]))


def _align_with_past(rows: Samples) -> tuple[Samples, NDArray[np.int8]]:
    """Return the score of the best alignment that ends at each frame and lag, and the move that led there.

    A score is 0 unless the alignment is long enough to be a repetition. The move 0 begins an alignment, and the
    moves 1, 2 and 3 come from a lag that was one less, the same, and one more.
    """
    count = min(len(rows) * 2 // 3, _LONGEST_LAG) + 1
    scores, moves = np.zeros((len(rows), count), np.float32), np.zeros((len(rows), count), np.int8)
    previous, lengths = np.zeros(count + 2, np.float32), np.zeros(count + 2, np.int32)
    options, lags = np.full((4, count), 1e-6, np.float32), np.arange(count)
    least_lengths = (_LEAST_ROUNDS - 1) * lags
    for frame in range(_SHORTEST_LAG, len(rows)):
        options[1], options[2], options[3] = previous[:-2], previous[1:-1], previous[2:]
        options[1::2] -= _WARP_PENALTY
        moves[frame] = move = options.argmax(axis=0)
        likeness = (rows[max(frame + 1 - count, 0) : frame + 1] @ rows[frame])[::-1]
        score = options.max(axis=0)
        score[: len(likeness)] += likeness - _NEUTRAL_LIKENESS
        score[:_SHORTEST_LAG] = score[len(likeness) :] = 0
        previous[1:-1] = np.maximum(score, 0)
        lengths[1:-1] = lengths[lags + move - 1] * (move > 0) + 1
        scores[frame] = score * (lengths[1:-1] >= least_lengths)
    return scores, moves


def _trace_back(moves: NDArray[np.int8], frame: int, lag: int) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return the frames of the alignment that ends here, and the earlier frame that each is aligned with."""
    pairs = [(frame, frame - lag)]
    while move := int(moves[frame, lag]):
        frame, lag = frame - 1, lag + move - 2
        pairs.append((frame, frame - lag))
    later, earlier = np.array(pairs[::-1]).T
    return later, earlier


def _describe(
    rows: Samples, times_ms: NDArray[np.intp], later: NDArray[np.intp], earlier: NDArray[np.intp]
) -> Repetition:
    period, length = float(np.mean(later - earlier)), later[-1] + 1 - earlier[0]
    rounds = max(round(length / period), 2)
    likeness = np.einsum("ij,ij->i", rows[later], rows[earlier])
    by_word = scipy.ndimage.uniform_filter1d(likeness, _WORD_FRAMES)
    around_second_round = times_ms[max(later[0] - _WORD_FRAMES, 0) : later[0] + _WORD_FRAMES]
    return Repetition(
        start_ms=int(times_ms[earlier[0]]),
        second_round_ms=int(times_ms[later[0]]),
        end_ms=int(times_ms[later[-1]]) + _STEP_MS,
        rounds=rounds,
        round_ms=round(period * _STEP_MS),
        pause_ms=int(np.diff(around_second_round).max()) - _STEP_MS,
        share=float(length / len(rows)),
        likeness=float(likeness.mean()),
        worst_likeness=float(np.median([part.min() for part in np.array_split(by_word, rounds - 1)])),
    )

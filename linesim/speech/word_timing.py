"""Finds where a word is said in a line, in any voice or recording.

The words before it, the word and the words after it are synthesised apart, so their boundaries are known.
Dynamic time warping then carries those boundaries over to the real audio.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from linesim.audio.samples import SPEECH_RATE, Audio, Samples
from linesim.errors import LinesimError
from linesim.language.markup import plain_text, read_marks, split_words
from linesim.language.spoken import spell_out
from linesim.language.words import same_words, words
from linesim.speech.engines import Voice

_HOP, _WINDOW = SPEECH_RATE // 100, SPEECH_RATE // 40
_BAND_EDGES_HZ = np.geomspace(200, 3800, 21)
_LONGEST_S = 30
_STRETCH_COST = 0.1


def locate_term(
    term: str, text: str, audio: Audio, voice: Voice, language: str = "en"
) -> tuple[float, float]:
    """Return the start and the end of the term's first occurrence, in seconds. The text may have marks."""
    if audio.duration_s > _LONGEST_S:
        raise LinesimError(f'"drop" works on a step of {_LONGEST_S} s at most. Split the step.')
    pieces = _as_read(_split(term, text, language), language)
    parts = [_features(voice.say(piece).samples) if words(piece) else None for piece in pieces]
    lengths = [0 if part is None else len(part) for part in parts]
    reference = np.concatenate([part for part in parts if part is not None])
    path = _warping_path(reference, audio)
    inside = [at for index, at in path if lengths[0] <= index < lengths[0] + lengths[1]]
    return min(inside) * _HOP / SPEECH_RATE, (max(inside) * _HOP + _WINDOW) / SPEECH_RATE


def word_times(text: str, audio: Audio, voice: Voice) -> list[tuple[str, float, float]]:
    """Return each written word with its start and end in seconds. Audio that is too long gives no words."""
    written = [word for word in text.split() if any(map(str.isalnum, word))]
    if not written or audio.duration_s > _LONGEST_S:
        return []
    parts = [_features(voice.say(word).samples) for word in written]
    path = _warping_path(np.concatenate(parts), audio)
    firsts = dict(path)  # The path runs backwards, so each reference frame keeps its earliest partner.
    edges = [firsts[first] * _HOP / SPEECH_RATE for first in np.cumsum([0, *map(len, parts[:-1])]).tolist()]
    names = [word.strip('.,;:!?"') for word in written]
    return list(zip(names, edges, [*edges[1:], audio.duration_s], strict=True))


def _split(term: str, text: str, language: str) -> tuple[str, str, str]:
    """Find the term among the written words or else among the spoken ones, such as the digits of a code."""
    wanted, spoken = words(term, language), spell_out(read_marks(text, language), language)
    for line in (split_words(text), spoken.split()):
        for start in range(len(line)):
            for stop in range(start + 1, min(start + len(term.split()) + 4, len(line) + 1)):
                found = words(plain_text(" ".join(line[start:stop])), language)
                if found and same_words(wanted, found):
                    return " ".join(line[:start]), " ".join(line[start:stop]), " ".join(line[stop:])
    raise LinesimError(f'"drop" names "{term}", which the step does not say. Name whole words of it.')


def _as_read(pieces: tuple[str, str, str], language: str) -> list[str]:
    """Return the text for the voice of each piece. The words before a number can change how it is read."""
    alone = [read_marks(piece, language) for piece in pieces]
    before, through, whole = (spell_out(" ".join(alone[:count]).strip(), language) for count in (1, 2, 3))
    reads_alike = " ".join(spell_out(piece, language) for piece in alone).split() == whole.split()
    if reads_alike or not (whole.startswith(through) and through.startswith(before)):
        return alone
    return [before, through[len(before) :], whole[len(through) :]]


def _features(samples: Samples) -> Samples:
    frames = sliding_window_view(np.pad(samples, (0, _WINDOW)), _WINDOW)[::_HOP] * np.hanning(_WINDOW)
    power = np.abs(np.fft.rfft(frames, 1024)) ** 2
    bands = np.add.reduceat(power, (_BAND_EDGES_HZ * 1024 / SPEECH_RATE).astype(int), axis=1)[:, :-1]
    return np.asarray(np.log(bands + 1e-5 * bands.max()), np.float32)


def _normalised(features: Samples) -> Samples:
    """Remove the constant colouring that a voice or a microphone adds to every frame."""
    return np.asarray((features - features.mean(axis=0)) / (features.std(axis=0) + 1e-6), np.float32)


def _warping_path(reference: Samples, audio: Audio) -> list[tuple[int, int]]:
    """Return the cheapest pairing of the reference's frames with the audio's, from their ends back to their starts."""
    reference, real = _normalised(reference), _normalised(_features(audio.at(SPEECH_RATE).samples))
    total = np.full((len(reference) + 1, len(real) + 1), np.inf, np.float32)
    total[0, 0] = 0
    for row, frame in enumerate(reference, 1):
        cost = np.abs(real - frame).mean(axis=1)
        entered = cost + np.minimum(total[row - 1, :-1], total[row - 1, 1:] + _STRETCH_COST)
        along = np.cumsum(cost + _STRETCH_COST)
        total[row, 1:] = along + np.minimum.accumulate(entered - along)
    path, place = [], (len(reference), len(real))
    while place != (0, 0):
        row, column = place
        path.append((row - 1, column - 1))
        moves = (
            (0, (row - 1, column - 1)),
            (_STRETCH_COST, (row - 1, column)),
            (_STRETCH_COST, (row, column - 1)),
        )
        place = min(moves, key=lambda move: move[0] + total[move[1]])[1]
    return path

"""Finds how far an edge of speech may be from where it was found.

A codec changes the level of a faint sound by a few decibels, which moves an edge that hovers at the threshold. The
voice detector may also miss a word, which is then a sound near the edge that is not part of any span.
"""

from collections.abc import Sequence

import numpy as np

from linesim.audio.edges import (
    AUDIBLE_DBOV,
    FAINT_DBOV,
    MAX_GAP_POINTS,
    SpeechEdge,
    connected_end,
    mostly,
    threshold_dbov,
)
from linesim.audio.samples import Flags, Samples
from linesim.audio.vad import VadFrame

_FAINTER_DB, _LOUDER_DB = 2.0, 1.0  # Opus makes a faint sound fainter more often than louder.
_IN_NOISE_DB = 1.0
_WORD_PROBABILITY, _WORD_DB = 0.3, 10.0


def edge_bounds(
    levels: Samples, frames: Sequence[VadFrame], edge: SpeechEdge, floor: float, *, any_sound: bool
) -> tuple[int, int]:
    """Return the innermost and the outermost point at which the edge may lie.

    `levels` run outwards from inside the speech, and `frames` has the frame of each. With `any_sound` and a quiet
    `floor`, a sound beyond the edge may be speech with no sign of a voice in it, as a word that was cut off may be.
    """
    point, threshold = edge
    in_noise = threshold > AUDIBLE_DBOV

    def over(level: float) -> Flags:
        return mostly(levels > level) if in_noise else levels > level

    clear = np.flatnonzero(over(threshold + _LOUDER_DB)[:point])
    is_tone = np.array([frame.pure for frame in frames], np.bool_)
    likely = np.array(
        [frame.probability >= _WORD_PROBABILITY or frame.slides > 1 for frame in frames], np.bool_
    )
    may_be_word = over(threshold_dbov(floor) + _WORD_DB) & likely
    if any_sound and floor <= FAINT_DBOV:
        may_be_word |= over(threshold_dbov(floor))
    reached = int(np.flatnonzero(may_be_word & ~is_tone).max(initial=point - 1)) + 1
    faint = over(threshold - (_IN_NOISE_DB if in_noise else _FAINTER_DB)) & ~is_tone
    faint[:reached] = True
    gap = MAX_GAP_POINTS // 3 if in_noise else MAX_GAP_POINTS
    return int(clear[-1]) + 1 if len(clear) else point, connected_end(faint, reached, gap)

"""The caller's speech, made ready for a line before the call begins."""

from dataclasses import dataclass

import numpy as np

from linesim.audio.edges import sound_edges
from linesim.audio.levels import active_level_dbov, at_speech_level
from linesim.audio.samples import Audio, Samples
from linesim.errors import LinesimError
from linesim.line.band import in_band

_MARGIN_S = 0.02  # kept around the sound, so that its first and last breath are not cut off


@dataclass(frozen=True, eq=False)
class Speech:
    samples: Samples
    start: int
    end: int
    """The first sample of sound and the one past the last, known here because the audio is still clean."""
    level_dbov: float


def prepare_speech(audio: Audio, rate: int, name: str) -> Speech:
    """In the band, at the nominal level, and without silence at either end. `name` is for the error."""
    levelled = at_speech_level(in_band(audio, rate))
    level = active_level_dbov(levelled)
    if level is None or (edges := sound_edges(levelled)) is None:
        raise LinesimError(f"{name} is silent. Give a recording with speech in it.")
    margin = round(_MARGIN_S * rate)
    first = max(edges[0] - margin, 0)
    samples = np.array(levelled.samples[first : edges[1] + margin])
    return Speech(samples, edges[0] - first, edges[1] - first, level)

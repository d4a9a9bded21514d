"""The caller's speech, made ready for a line before the call begins."""

from dataclasses import dataclass

import numpy as np

from linesim.audio.edges import sound_edges
from linesim.audio.levels import SPEECH_DBOV, active_level_dbov, at_speech_level, gain
from linesim.audio.samples import Audio, Samples
from linesim.errors import LinesimError
from linesim.line.band import HANDSETS, in_band

_MARGIN_S = 0.02  # kept around the sound, so that its first and last breath are not cut off
_RINGING_S = 0.3


@dataclass(frozen=True, eq=False)
class Speech:
    samples: Samples
    start: int
    end: int
    """The first sample of sound and the one past the last, known here because the audio is still clean."""
    level_dbov: float | None
    """None for a sound that is not the caller's voice, and so says nothing of the line's noise."""
    dropped: tuple[range, ...] = ()
    """The samples whose packets must be lost."""
    keys: str = ""
    """For key presses, whose tones the samples then are."""


def prepare_speech(
    audio: Audio,
    rate: int,
    name: str,
    handset: str = "normal",
    *,
    under_db: float = 0,
    dropped_s: tuple[tuple[float, float], ...] = (),
) -> Speech:
    """In the band, at the nominal level less `under_db`, and without silence at its ends. `name` is for errors."""
    clean = at_speech_level(in_band(audio, rate))
    if active_level_dbov(clean) is None or (edges := sound_edges(clean)) is None:
        raise LinesimError(f"{name} is silent. Give a recording with speech in it.")
    margin = round(_MARGIN_S * rate)
    first, last = max(edges[0] - margin, 0), edges[1] + margin
    sound = clean
    if handset != "normal":
        sound = in_band(
            Audio(np.pad(audio.samples, (0, round(_RINGING_S * audio.rate))), audio.rate), rate, handset
        )
        last += round(_RINGING_S * rate) if handset == "speakerphone" else 0
    moved_db = HANDSETS[handset] - under_db
    samples = at_speech_level(sound).samples * gain(moved_db)
    level = None if under_db else active_level_dbov(Audio(samples, rate)) or SPEECH_DBOV + moved_db
    dropped = tuple(range(max(round(a * rate) - first, 0), round(b * rate) - first) for a, b in dropped_s)
    return Speech(samples[first:last].copy(), edges[0] - first, edges[1] - first, level, dropped)

"""Weighs what the model and the pitch say of a run of frames.

The model alone doubts about one short word in ten, and half believes in music that starts out of silence.
"""

from collections.abc import Sequence

from linesim.audio.voicing import Frame

_SURE, _LIKELY, _GOES_ON, _POSSIBLE = 0.75, 0.5, 0.35, 0.05
_ENOUGH = ((_SURE, 0), (0.65, 1), (0.45, 2), (0.3, 3), (0.15, 4), (0.05, 5))
"""The model's chance over three frames in a row, and the slides of pitch that it takes to make that speech."""
_HELD_A_SLIDE = 3  # so many held frames outweigh one
_HELD_IN_QUIET, _HELD_IN_SOUND = 7, 3


def is_speech(frames: Sequence[Frame]) -> bool:
    chances = [0.0 if frame.pure else frame.chance for frame in frames]
    chance = max(map(min, chances, chances[1:], chances[2:]))
    slides = sum(frame.slides for frame in frames) - sum(frame.held for frame in frames) // _HELD_A_SLIDE
    return any(chance >= least and max(slides, 0) >= fewest for least, fewest in _ENOUGH)


def may_be_speech(frames: Sequence[Frame]) -> bool:
    return max(frame.chance for frame in frames) >= _POSSIBLE and not any(
        frame.held or frame.pure for frame in frames
    )


def is_voiced(frame: Frame, *, going_on: bool) -> bool:
    if frame.held or frame.pure:
        return frame.chance >= (_SURE if frame.pure else _LIKELY)
    return frame.chance >= (_GOES_ON if going_on else _LIKELY) or frame.slides > 0


def foreign_frames(frames: Sequence[Frame], *, in_quiet: bool) -> list[bool]:
    """Which hold a tone or music. A few held ones alone are a vowel that the model was slow to call."""
    held = [frame.held and frame.chance < _LIKELY for frame in frames]
    enough = any(frame.pure for frame in frames) or sum(held) >= (
        _HELD_IN_QUIET if in_quiet else _HELD_IN_SOUND
    )
    return [frame.pure or (is_held and enough) for frame, is_held in zip(frames, held, strict=True)]

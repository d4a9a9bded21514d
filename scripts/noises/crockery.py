"""Things that ring when they are put down."""

from typing import NamedTuple

import numpy as np

from noises.sound import Draws, Sound, now_and_then, scattered, struck

_DISC = (1, 1.73, 2.33, 3.91, 4.11, 6.30)  # the modes of a free round plate
_RING = (1, 2.83, 5.42, 8.77)  # of the rim of a cup or a pan
_BAR = (1, 2.76, 5.40)  # of a free bar


class Thing(NamedTuple):
    modes: tuple[float, ...]
    lowest_hz: tuple[float, float]
    ring_s: float


PLATE = Thing(_DISC, (750, 1300), 0.05)
CUP = Thing(_RING, (1700, 2900), 0.07)
SPOON = Thing(_BAR, (1000, 1250), 0.03)
PAN = Thing((*_RING, 1.52, 2.14, 3.66), (380, 560), 0.2)
LID = Thing(_DISC, (520, 800), 0.16)


def clatter(draws: Draws, things: tuple[Thing, ...], count: int) -> Sound:
    """Each thing bounces a few times, ever sooner and softer."""
    events = []
    for index, start_s in enumerate(now_and_then(draws, count)):
        thing = things[index % len(things)]
        modes_hz = draws.uniform(*thing.lowest_hz) * np.array(thing.modes)
        force, gap_s = draws.uniform(0.6, 1), draws.uniform(0.07, 0.16)
        for bounce in range(draws.integers(1, 5)):
            after_s = gap_s * (1 - 0.7**bounce) / 0.3
            events.append((start_s + after_s, force * 0.55**bounce * struck(draws, modes_hz, thing.ring_s)))
    return scattered(events)

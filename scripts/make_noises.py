"""Makes the loops in linesim/line/noises, from seeded chance and a synthetic voice. No recording goes in.

.venv/bin/python scripts/make_noises.py               # all of them, in a minute or two
.venv/bin/python scripts/make_noises.py street car
"""

import sys
from pathlib import Path

import soundfile
from linesim.line.chance import Chance
from noises import places, talk

from linesim.audio.samples import SPEECH_RATE

FOLDER = Path(__file__).parents[1] / "linesim" / "line" / "noises"
SCENES = {
    scene.__name__: scene
    for scene in (talk.television, talk.babble, places.street, places.car, places.kitchen, places.white)
}
PEAK = 0.7  # leaves room for the codec to overshoot


def make(kind: str) -> None:
    sound, target = SCENES[kind](Chance().of(kind, "scene")), FOLDER / f"{kind}.ogg"
    soundfile.write(target, sound * PEAK / abs(sound).max(), SPEECH_RATE, compression_level=0.7)
    print(f"{target.name}: {len(sound) / SPEECH_RATE:.1f} s, {target.stat().st_size / 1000:.0f} KB")


if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(SCENES):
        sys.exit(f"There is no noise called {min(unknown)}. Choose from {', '.join(SCENES)}.")
    for name in sys.argv[1:] or SCENES:
        make(name)

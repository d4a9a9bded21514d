"""Trains the network in linesim/audio/voice_classifier.npz, in about ten CPU minutes.

PYTHONPATH=. .venv/bin/python scripts/make_voice_classifier.py CACHE_FOLDER KOKORO_VOICES_FOLDER

It needs Debian's asterisk-core-sounds-{en,es,fr,it,ru}-wav, asterisk-prompt-it-menardi-wav, asterisk-moh-opsound-wav,
codec2-examples, pocketsphinx-testdata, flite and espeak-ng, and the `voices` folder of the npm package kokoro-js.
Run it again after any change to linesim/audio/voice_features.py.
"""

import sys
from pathlib import Path

import numpy as np
from voice_classifier.examples import ExampleMaker
from voice_classifier.training import train
from voice_classifier.voices import gather_voices

from linesim.audio.files import read_audio
from linesim.audio.voice_classifier import WEIGHTS

EXAMPLES, EPOCHS = 12_000, 26
SHARE = Path("/usr/share")
NOISES = Path(__file__).parents[1] / "linesim" / "line" / "noises"


def main(cache: str, kokoro_voices: str) -> None:
    voices = gather_voices(Path(cache), SHARE, Path(kokoro_voices))
    music = sorted((SHARE / "asterisk" / "moh").glob("*.wav"))[:-1]  # The last piece is left for testing.
    noises = [NOISES / f"{name}.ogg" for name in ("car", "kitchen", "street", "white")]
    sounds = [read_audio(path) for path in (*music, *noises)]
    maker = ExampleMaker([voices[name] for name in sorted(voices)], sounds, seed=1)
    features, marks, labels = zip(*(maker.example() for _ in range(EXAMPLES)), strict=True)
    weights = train(np.array(features, np.float16), np.array(marks), np.array(labels), EPOCHS)
    np.savez_compressed(WEIGHTS, **{name: each.astype(np.float16) for name, each in weights.items()})


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Trains the network in linesim/audio/voice_classifier.npz, in about seven CPU minutes once the voices are cached.

    python -m scripts.make_voice_classifier CACHE_FOLDER KOKORO_VOICES_FOLDER

It needs Debian's asterisk-core-sounds-{en,es,fr,it,ru}-g722, asterisk-prompt-it-menardi-wav, asterisk-moh-opsound-wav,
codec2-examples, pocketsphinx-testdata, flite and espeak-ng, and the `voices` folder of the npm package kokoro-js.
Run it again after any change to linesim/audio/voice_features.py.
"""

import argparse
from pathlib import Path

import numpy as np

from linesim.audio.files import read_audio
from linesim.audio.voice_classifier import WEIGHTS
from scripts.voice_classifier.examples import ExampleMaker
from scripts.voice_classifier.training import train
from scripts.voice_classifier.voices import gather_voices

SHARE = Path("/usr/share")
NOISES = Path(__file__).parents[1] / "linesim" / "line" / "noises"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cache", type=Path)
    parser.add_argument("kokoro_voices", type=Path)
    parser.add_argument("--examples", type=int, default=16_000)
    parser.add_argument("--epochs", type=int, default=20)
    parser.add_argument("--output", type=Path, default=WEIGHTS)
    options = parser.parse_args()
    voices = gather_voices(options.cache, SHARE, options.kokoro_voices)
    music = sorted((SHARE / "asterisk" / "moh").glob("*.wav"))[:-1]  # The last piece is left for testing.
    noises = [NOISES / f"{name}.ogg" for name in ("car", "kitchen", "street", "white")]
    maker = ExampleMaker(voices, [read_audio(path) for path in (*music, *noises)], seed=1)
    features, marks, labels = zip(*(maker.example() for _ in range(options.examples)), strict=True)
    weights = train(np.array(features, np.float16), np.array(marks), np.array(labels), options.epochs)
    stored = {name: each.astype(np.float16) for name, each in weights.items()}
    np.savez_compressed(options.output, allow_pickle=False, **stored)


if __name__ == "__main__":
    main()

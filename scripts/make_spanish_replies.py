"""Makes the demo agent's Spanish recordings with Kokoro's synthetic voice ef_dora (Apache-2.0).

.venv/bin/python -m scripts.make_spanish_replies VOICES

VOICES is the `voices` folder of the npm package kokoro-js.
"""

import sys
from pathlib import Path

import soundfile

from benchmarks.words_kokoro import KokoroVoice
from linesim.audio.levels import at_speech_level
from linesim.audio.samples import SPEECH_RATE
from linesim.demo.spanish import RECORDINGS, SENTENCES


def main(voices: str) -> None:
    voice = KokoroVoice("ef_dora", Path(voices))
    RECORDINGS.mkdir(exist_ok=True)
    for name, text in SENTENCES.items():
        audio = at_speech_level(voice.read(text).at(SPEECH_RATE))
        soundfile.write(RECORDINGS / f"{name}.ogg", audio.samples, audio.rate)


if __name__ == "__main__":
    main(*sys.argv[1:])

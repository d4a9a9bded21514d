"""The clips of `benchmarks.words`: their labels, and their audio as a clean G.711 line delivers it."""

import csv
import hashlib
import os
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.human_speech import PROMPTS
from benchmarks.words_kokoro import KokoroVoice
from linesim.audio.files import read_audio, wav_bytes
from linesim.audio.samples import SPEECH_RATE, Audio
from linesim.errors import LinesimError
from linesim.line.codecs import PCMU
from linesim.line.conditions import Line
from linesim.line.degrade import degrade_audio, offline_plan
from linesim.line.seeding import SeededRandom
from linesim.speech.engines import VerbatimVoice
from linesim.speech.kokoro import open_kokoro
from linesim.speech.piper import open_piper

DATA = Path(__file__).parent / "data"
HALVES = ("tuning", "held_out")
_SPHINX = Path("/usr/share/pocketsphinx/test/data")
LANGUAGES = ("en", "es", "hi")
_RECORDINGS = {
    "asterisk": PROMPTS,
    "asterisk-es": PROMPTS.parent / "es_MX_f_Allison",
    "cards": _SPHINX / "cards",
    "librivox": _SPHINX / "librivox",
}
_MARKED = re.compile(r"\[(.+)\]")


@dataclass(frozen=True)
class Clip:
    """A reply, a term that it says, and a near term that it does not say."""

    kind: str
    voice: str  # This is piper:NAME, kokoro:NAME or human:CORPUS.
    sentence: str  # It is written as it is spoken, with square brackets around the words that say the term.
    said: str
    unsaid: str
    recordings: str = ""  # A human clip is these files of its corpus, played one after another.
    language: str = "en"

    @property
    def spoken(self) -> str:
        return _MARKED.sub(r"\1", self.sentence)

    def written_with(self, term: str) -> str:
        """Return the reply as an agent would log it, with `term` in place of the marked words."""
        return _MARKED.sub(lambda _: term, self.sentence)


def read_rows(name: str) -> list[dict[str, str]]:
    with (DATA / name).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE, restval=""))


def read_clips(half: str, language: str = "en") -> list[Clip]:
    name = f"clips_{half}.tsv" if language == "en" else f"clips_{language}_{half}.tsv"
    return [Clip(**row, language=language) for row in read_rows(name)]


def clip_audio(clip: Clip, folder: Path, kokoro_voices: Path | None) -> Audio:
    """Return the clip as the line delivers it. It is made once, and then read from `folder`."""
    digest = hashlib.sha256(f"{clip.voice} {clip.recordings or clip.spoken}".encode()).hexdigest()
    path = folder / f"{digest[:16]}.wav"
    if not path.is_file():
        clean = (
            _recorded(clip)
            if clip.recordings
            else _voice(clip.voice, clip.language, kokoro_voices).read(clip.spoken)
        )
        delivered, _ = degrade_audio(clean, offline_plan(Line(), SeededRandom(0)), clip.spoken)
        folder.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}.partial")
        partial.write_bytes(wav_bytes(delivered))
        partial.replace(path)
    return read_audio(path, PCMU.rate)


def recording_paths(clip: Clip) -> list[Path]:
    corpus = _RECORDINGS[clip.voice.removeprefix("human:")]
    return [corpus / f"{name}.wav" for name in clip.recordings.split()]


def _recorded(clip: Clip) -> Audio:
    paths = recording_paths(clip)
    if missing := [path for path in paths if not path.is_file()]:
        raise LinesimError(
            f"There is no {missing[0]}. Install Debian's asterisk-core-sounds-en-wav, "
            "asterisk-core-sounds-es-wav and pocketsphinx-testdata."
        )
    return Audio(np.concatenate([read_audio(path).samples for path in paths]), SPEECH_RATE)


@cache
def _voice(voice: str, language: str, kokoro_voices: Path | None) -> VerbatimVoice:
    engine, _, name = voice.partition(":")
    if language != "en":
        return open_kokoro(name, language)
    return KokoroVoice(name, kokoro_voices) if engine == "kokoro" else open_piper(name)

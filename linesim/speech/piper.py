"""The Piper voices, which run locally and always give the same samples for the same text."""

import difflib
import json
import logging
import re
import threading
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from linesim.audio.samples import SPEECH_RATE, Audio, Samples, from_int16, to_int16
from linesim.errors import LinesimError, suggest_name
from linesim.language.tables import base_language
from linesim.speech import hub
from linesim.speech.cache import PhraseCache, fingerprint
from linesim.speech.engines import DEFAULT_VOICE, DEMO_VOICE, TELEVISION_VOICE, VoiceEngine
from linesim.speech.local_voices import (
    ESPEAK_LOCK,
    join_sentences,
    open_session,
    spell_for_espeak,
    trim_pauses,
)
from linesim.speech.voice_sets import KOKORO_VOICES, SET_NAMES

if TYPE_CHECKING:
    import piper

# The caller takes the first voice that is not the agent's, and the next for what is not understood in that one.
# A bystander takes the last that is free.
_DEFAULT_VOICES = {
    "en": (DEFAULT_VOICE, DEMO_VOICE, "en_US-kristin-medium", TELEVISION_VOICE),
    "de": ("de_DE-thorsten-medium", "de_DE-kerstin-low"),
    "es": ("es_ES-davefx-medium", "es_MX-ald-medium"),
    "fr": ("fr_FR-siwis-medium", "fr_FR-tom-medium"),
    "hi": ("hi_IN-pratham-medium", "hi_IN-priyamvada-medium"),
    "it": ("it_IT-paola-medium", "it_IT-riccardo-x_low"),
    "pt": ("pt_BR-faber-medium", "pt_BR-edresson-low"),
}

_REPO = "rhasspy/piper-voices"
# Only the default voices are pinned; others may be newer.
_REVISION = "787e2bde51f316fdd6727dbe37b765f37c766413"
_NAME = re.compile(r"(([a-z]{2,3})_[A-Z]{2})-(\w+)-(x_low|low|medium|high)")
_CACHE_VERSION = 2  # Raise this whenever the same spelled-out text would sound different.
# This American voice was trained on British phonemes, in which a final "a" and a final "er" are the same, so it says
# "Anna" as "Anner". It says "Anna" if it is given the vowel of "cup".
_FINAL_A_VOWELS = {"en_US-ljspeech-medium": "ʌ"}
_ENDS_IN_A = re.compile(r"\b[A-Za-z][a-z]+a\b")


def open_piper(name: str) -> "PiperVoice":
    """Open one of Piper's published voices by its name, or any voice by the path of its .onnx file."""
    if name.endswith(".onnx"):
        model = Path(name).expanduser()
        config = model.with_suffix(".onnx.json")
        for file in (model, config):
            if not file.is_file():
                raise LinesimError(f"There is no {file}. A Piper voice is NAME.onnx beside NAME.onnx.json.")
        return PiperVoice(model.stem, model, config)
    similar = difflib.get_close_matches(name.lower(), [*KOKORO_VOICES, *SET_NAMES], n=1)
    unknown = (
        f'There is no Piper voice called "{name}". {suggest_name(name, similar or _DEFAULT_VOICES["en"])} '
        f"Others are listed at https://huggingface.co/{_REPO}; the path of an .onnx file works too."
    )
    if not (parts := _NAME.fullmatch(name)):
        raise LinesimError(unknown)
    stem = "/".join([*parts.group(2, 1, 3, 4), name])
    files = f"{stem}.onnx", f"{stem}.onnx.json"
    is_default = any(name in names for names in _DEFAULT_VOICES.values())

    def is_complete(folder: Path) -> bool:
        return all((folder / file).is_file() for file in files)

    def download(revision: str) -> Path:
        return [hub.fetch(_REPO, file, revision) for file in files][-1].parents[stem.count("/")]

    try:
        folder = hub.snapshot(_REPO, _REVISION if is_default else None, is_complete, download)
    except hub.NotOnHub:
        if is_default:
            raise
        raise LinesimError(unknown) from None
    return PiperVoice(name, folder / files[0], folder / files[1], f"{_REPO}@{folder.name}")


class PiperVoice:
    """One Piper voice. Its model is loaded by the thread that first uses it."""

    def __init__(self, name: str, model: Path, config: Path, revision: str | None = None) -> None:
        self.name, self.revision = name, revision
        self._model = model
        try:
            self._config = json.loads(config.read_bytes())
            self._language: str = self._config["espeak"]["voice"].partition("-")[0]
        except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            raise hub.damaged_file_error(config, error) from None
        self._phrases = PhraseCache(f"{name}-{_CACHE_VERSION}-{fingerprint(model, config)}")
        self._final_a = _FINAL_A_VOWELS.get(name)
        self._lock = threading.Lock()

    def load(self) -> None:
        """Load the model now. Loading blocks every thread, which a process cannot afford during a call."""
        self._synthesise("Ready.")

    def unload(self) -> None:
        with self._lock:
            vars(self).pop("_engine", None)

    def say(self, text: str) -> Audio:
        spelled = spell_for_espeak(text, self._language)
        key = f"{spelled} [{self._final_a}]" if self._final_a and _ENDS_IN_A.search(spelled) else spelled
        samples = self._phrases.get(key)
        if samples is None:
            sentences = self._synthesise(spelled) if any(map(str.isalnum, spelled)) else []
            samples = to_int16(join_sentences([trim_pauses(sentence) for sentence in sentences], text))
            self._phrases.put(key, samples)
        return Audio(from_int16(samples), SPEECH_RATE)

    def read(self, text: str) -> Audio:
        return Audio(join_sentences(self._synthesise(text), text), SPEECH_RATE)

    def _synthesise(self, text: str) -> list[Samples]:
        from piper import SynthesisConfig

        steady = SynthesisConfig(noise_scale=0.0, noise_w_scale=0.0, normalize_audio=False)
        with self._lock:
            engine = self._engine
            sentences = [
                engine.phoneme_ids_to_audio(engine.phonemes_to_ids(list(phonemes)), steady)
                for phonemes in self._phonemes(text)
                if any(map(str.isalpha, phonemes))
            ]
        clipped = (np.asarray(each, np.float32).clip(-1, 1) for each in sentences)
        return [
            Audio(each, engine.config.sample_rate).at(SPEECH_RATE).samples for each in clipped if each.any()
        ]

    def _phonemes(self, text: str) -> list[str]:
        """Return the phonemes of each sentence."""
        sentences = self._espeak(text)
        for word in dict.fromkeys(_ENDS_IN_A.findall(text)) if self._final_a else ():
            usual = self._espeak(word)[0]
            if usual.endswith("ə"):
                # Before a vowel, eSpeak adds a linking "r".
                whole_word = re.compile(rf"(?<!\S){re.escape(usual)}ɹ?(?!\w)")
                sentences = [whole_word.sub(f"{usual[:-1]}{self._final_a}", each) for each in sentences]
        return sentences

    def _espeak(self, text: str) -> list[str]:
        engine = self._engine
        with ESPEAK_LOCK:
            return ["".join(each) for each in engine.phonemize(text)]

    @cached_property
    def _engine(self) -> "piper.PiperVoice":
        import piper

        logging.getLogger("piper").setLevel(logging.ERROR)  # It warns of each phoneme that a voice lacks.
        session = open_session(self._model)
        try:
            return piper.PiperVoice(session, piper.PiperConfig.from_dict(self._config))
        except (LookupError, TypeError, ValueError) as error:
            raise hub.damaged_file_error(self._model, error) from None


VOICE_ENGINE = VoiceEngine(
    open=lambda options: open_piper(options.argument),
    voices=lambda language, secrets: _DEFAULT_VOICES.get(base_language(language), ()),
    bystander_voices=lambda language, secrets: _DEFAULT_VOICES.get(base_language(language), ())[::-1],
    is_local=True,
    is_paid=False,
)

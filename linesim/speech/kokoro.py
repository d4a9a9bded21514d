"""The Kokoro voices, which run locally and always give the same samples for the same text.

The text is pronounced by the rules of its own language, so a voice of another language reads it with an accent.
"""

import hashlib
from collections.abc import Sequence

from linesim.audio.samples import SPEECH_RATE, Audio, Samples, from_int16, to_int16
from linesim.errors import LinesimError, suggest_name
from linesim.language.tables import base_language
from linesim.speech import hub
from linesim.speech.cache import PhraseCache, fingerprint
from linesim.speech.engines import VoiceEngine
from linesim.speech.kokoro_model import (
    FOLDER_VARIABLE,
    KokoroFile,
    KokoroModel,
    file_in,
    find_file,
    named_folder,
    open_model,
    read_styles,
)
from linesim.speech.kokoro_phonemes import Phonemiser, phonemiser_for, split_phonemes
from linesim.speech.local_voices import join_sentences, spell_for_espeak, trim_pauses
from linesim.speech.voice_sets import KOKORO_VOICES, NATIVE_VOICES, is_kokoro_voice, voice_language

_CACHE_VERSION = 1  # Raise this whenever the same phonemes would sound different.
# The model takes 509 phonemes, but it hurries through so many, and its memory grows with their number.
_LONGEST_PART = 250
# Kokoro has one French voice, so a second speaker of French has an Italian voice.
_DEFAULT_VOICES = NATIVE_VOICES | {"fr": (*NATIVE_VOICES["fr"], "im_nicola", "if_sara")}


def open_kokoro(name: str, language: str = "en") -> "KokoroVoice":
    """Open a published voice, or one in the user's folder, to read text in the language."""
    folder, file, language = named_folder(), f"voices/{name}.bin", base_language(language)
    if not is_kokoro_voice(name) or (name not in KOKORO_VOICES and not file_in(folder, file)):
        raise LinesimError(f'There is no Kokoro voice called "{name}". {suggest_name(name, KOKORO_VOICES)}')
    english = "en-GB" if voice_language(name) == "en-GB" else "en-US"
    phonemise = phonemiser_for(english if language == "en" else language)
    phonemise("A")  # This loads the language's dictionary before any call, as `open_model` loads the model.
    try:
        voice_file = find_file(file, folder)
    except hub.NotOnHub as error:
        raise LinesimError(
            f"{error} Or set {FOLDER_VARIABLE} to a folder that has {file}, as the npm package kokoro-js does."
        ) from None
    return KokoroVoice(name, language, phonemise, voice_file, open_model(folder))


class KokoroVoice:
    """One Kokoro voice, which reads one language. The revision of a voice from a folder ends with its file's hash."""

    def __init__(
        self, name: str, language: str, phonemise: Phonemiser, voice_file: KokoroFile, model: KokoroModel
    ) -> None:
        self.name, self.revision = name, model.revision
        self._language, self._phonemise, self._model = language, phonemise, model
        self._styles = read_styles(voice_file.path)
        digest = hashlib.sha256(self._styles.tobytes()).hexdigest()[:16]
        if model.revision and voice_file.revision != model.revision:
            self.revision = f"{model.revision}+{digest}"
        self._phrases = PhraseCache(f"{name}-{_CACHE_VERSION}-{digest}-{fingerprint(model.path)}")

    def say(self, text: str) -> Audio:
        parts = self._parts(spell_for_espeak(text, self._language))
        key = "\n".join(parts)
        if (samples := self._phrases.get(key)) is None:
            samples = to_int16(join_sentences([trim_pauses(each) for each in self._synthesise(parts)], text))
            self._phrases.put(key, samples)
        return Audio(from_int16(samples), SPEECH_RATE)

    def read(self, text: str) -> Audio:
        return Audio(join_sentences(self._synthesise(self._parts(text)), text), SPEECH_RATE)

    def _parts(self, text: str) -> list[str]:
        """Return the phonemes of each sentence, or of each part of a long one."""
        sentences = self._phonemise(text) if any(map(str.isalnum, text)) else []
        parts = (
            part for each in sentences for part in split_phonemes(self._model.known(each), _LONGEST_PART)
        )
        return [part for part in parts if any(map(str.isalpha, part))]

    def _synthesise(self, parts: list[str]) -> list[Samples]:
        spoken = (self._model.synthesise(part, self._styles) for part in parts)
        return [each.at(SPEECH_RATE).samples for each in spoken if each.samples.any()]


def _default_voices(language: str) -> Sequence[str]:
    return _DEFAULT_VOICES.get(base_language(language), ())


VOICE_ENGINE = VoiceEngine(
    open=lambda options: open_kokoro(options.argument, options.language),
    voices=lambda language, secrets: _default_voices(language),
    bystander_voices=lambda language, secrets: _default_voices(language)[::-1],
    is_local=True,
    is_paid=False,
)

"""What the voices and recognisers of all speech services share. Their results cost money, so they are cached."""

import hashlib
import json
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from linesim.audio.edges import trim_silence
from linesim.audio.files import wav_bytes
from linesim.audio.samples import SPEECH_RATE, Audio, from_int16, to_int16
from linesim.errors import LinesimError
from linesim.language.spoken import spell_out
from linesim.language.tables import base_language
from linesim.speech.cache import EncryptedTranscriptCache, PhraseCache
from linesim.speech.engines import EngineOptions, vocabulary_terms
from linesim.speech.service import SpeechService
from linesim.speech.validation import audio_from_file, checked_transcript

_FILE_HEADERS = (b"RIFF", b"ID3", b"OggS", b"fLaC")
_LONGEST_EXTRA_S = 10  # A reading may last this long, and a second more for each character.


class ServiceVoice(ABC):
    """A voice of a speech service. Its revision names the engine and the model."""

    def __init__(self, engine: str, service: SpeechService, model: str, options: EngineOptions) -> None:
        self.name, self.revision = options.argument, f"{engine}:{model}"
        self._service, self._model, self._language = service, model, options.language
        identity = json.dumps([str(service.url), model, self.name, base_language(options.language)])
        self._phrases = PhraseCache(f"{engine}-{hashlib.sha256(identity.encode()).hexdigest()[:16]}")

    @abstractmethod
    def _synthesise(self, text: str) -> Audio:
        """Request the speech, and return it at the speech rate."""

    def say(self, text: str) -> Audio:
        spelled = spell_out(text, self._language)
        if (samples := self._phrases.get(spelled)) is None:
            if (audio := trim_silence(self.read(spelled))) is None:
                raise LinesimError(f'{self._service.label} sent no sound for "{text}".')
            samples = to_int16(audio.samples)
            self._phrases.put(spelled, samples)
        return Audio(from_int16(samples), SPEECH_RATE)

    def read(self, text: str) -> Audio:
        audio = self._synthesise(text)
        if audio.duration_s > _LONGEST_EXTRA_S + len(text):
            raise LinesimError(
                f'{self._service.label} sent {audio.duration_s:.0f} s of audio for "{text}", which is too long for it.'
            )
        return audio

    def _request_samples(self, path: str, **options: Any) -> Audio:
        """Send a request for 16-bit samples at the speech rate, with no header."""
        body = self._service.request_audio(path, **options)
        if body.startswith(_FILE_HEADERS):
            raise LinesimError(
                f"{self._service.label} sent an audio file, although it was asked for raw samples."
            )
        return Audio(from_int16(np.frombuffer(body, "<i2", len(body) // 2)), SPEECH_RATE)

    def _request_file(self, path: str, **options: Any) -> Audio:
        """Send a request for an audio file."""
        body = self._service.request_audio(path, **options)
        if (audio := audio_from_file(body)) is None:
            raise LinesimError(
                f"{self._service.label} sent {len(body):,} bytes that are not a complete audio file."
            )
        return audio


class ServiceRecogniser(ABC):
    """A recogniser of a speech service. It ignores `effort`."""

    def __init__(self, engine: str, service: SpeechService, model: str, options: EngineOptions) -> None:
        self.name, self._service, self._model = f"{engine}:{model}", service, model
        self._transcripts = EncryptedTranscriptCache() if options.may_cache else None

    @abstractmethod
    def _recognise(self, wav: bytes, language: str, terms: list[str]) -> str:
        """Request the transcript of a WAV file, in a language that has no region."""

    def check(self, language: str) -> None:
        """Send a second of silence, so that a bad key, model or language is found before a call is placed."""
        self._request(wav_bytes(Audio(np.zeros(SPEECH_RATE, np.float32), SPEECH_RATE)), language, [])

    def transcribe(
        self, audio: Audio, *, language: str = "en", vocabulary: str | None = None, effort: str = "usual"
    ) -> str:
        wav, terms = wav_bytes(audio), vocabulary_terms(vocabulary)
        if self._transcripts is None:
            return self._request(wav, language, terms)
        asked = json.dumps([str(self._service.url), self.name, language, *terms]).encode() + wav
        # An empty transcript may come from a passing fault, so it is asked for again.
        if cached := self._transcripts.get(asked):
            return cached
        if text := self._request(wav, language, terms):
            self._transcripts.put(asked, text)
        return text

    def _request(self, wav: bytes, language: str, terms: list[str]) -> str:
        text = self._recognise(wav, base_language(language), terms)
        return " ".join(checked_transcript(self._service.label, text).split())


def wav_upload(wav: bytes) -> dict[str, tuple[str, bytes, str]]:
    """Return the audio as the `file` of a multipart form."""
    return {"file": ("speech.wav", wav, "audio/wav")}


def read_text(data: Any, field: str = "text") -> str:
    """Return a field of a reply that must be text. `SpeechService.request_json` reports any other value."""
    if not isinstance(text := data[field], str):
        raise TypeError(f"{field} is not text")
    return text

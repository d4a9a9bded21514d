"""Deepgram's voices and recognisers."""

from typing import Any

from linesim.audio.samples import SPEECH_RATE, Audio
from linesim.config.secrets import Secrets
from linesim.language.tables import base_language
from linesim.speech.engines import EngineOptions, RecogniserEngine, VoiceEngine
from linesim.speech.service import SpeechProvider, SpeechService
from linesim.speech.service_engines import ServiceRecogniser, ServiceVoice, read_text

_PROVIDER = SpeechProvider(
    name="Deepgram",
    url="https://api.deepgram.com",
    url_variable="DEEPGRAM_BASE_URL",
    key_variable="DEEPGRAM_API_KEY",
    key_prefix="Token ",
)
_RECOGNISER_MODEL = "nova-3"
# Thalia and Asteria are left out. Deepgram's examples use them, so the agent may well have one.
_SPEAKERS = {
    "en": ("arcas", "helena", "orion"),
    "es": ("nestor", "celeste", "javier"),
    "de": ("julius", "viktoria", "fabian"),
    "fr": ("hector", "agathe"),
    "it": ("dionisio", "livia", "elio"),
    "nl": ("sander", "rhea", "lars"),
    "ja": ("fujin", "izanami", "ebisu"),
}


class DeepgramVoice(ServiceVoice):
    """A Deepgram voice. Each is a model of its own, such as aura-2-arcas-en."""

    def __init__(self, options: EngineOptions) -> None:
        super().__init__("deepgram", SpeechService(_PROVIDER, options.secrets), options.argument, options)

    def _synthesise(self, text: str) -> Audio:
        query = {
            "model": self._model,
            "encoding": "linear16",
            "sample_rate": SPEECH_RATE,
            "container": "none",
        }
        return self._request_samples("/v1/speak", params=query, json={"text": text})


class DeepgramRecogniser(ServiceRecogniser):
    """A Deepgram recogniser. Smart formatting stays off, since it rewrites dates and amounts as they were not said."""

    def __init__(self, options: EngineOptions) -> None:
        service = SpeechService(_PROVIDER, options.secrets)
        super().__init__("deepgram", service, options.argument or _RECOGNISER_MODEL, options)

    def _recognise(self, wav: bytes, language: str, terms: list[str]) -> str:
        hint = "keyterm" if self._model.startswith("nova-3") else "keywords"
        query = {"model": self._model, "language": language, "punctuate": True, hint: terms}
        return self._service.request_json(
            "POST",
            "/v1/listen",
            _read_transcript,
            params=query,
            content=wav,
            headers={"Content-Type": "audio/wav"},
        )


def _read_transcript(reply: Any) -> str:
    return read_text(reply["results"]["channels"][0]["alternatives"][0], "transcript")


def _default_voices(language: str, secrets: Secrets) -> list[str]:
    code = base_language(language)
    return [f"aura-2-{speaker}-{code}" for speaker in _SPEAKERS.get(code, ())]


VOICE_ENGINE = VoiceEngine(open=DeepgramVoice, voices=_default_voices, is_local=False, is_paid=True)
RECOGNISER_ENGINE = RecogniserEngine(open=DeepgramRecogniser, is_local=False, is_paid=True)

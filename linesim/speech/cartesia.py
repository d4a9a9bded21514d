"""Cartesia's voices and recognisers."""

from typing import Any, NamedTuple

from linesim.audio.samples import SPEECH_RATE, Audio
from linesim.config.secrets import Secrets
from linesim.language.tables import base_language
from linesim.speech.engines import EngineOptions, RecogniserEngine, VoiceEngine
from linesim.speech.service import SpeechProvider, SpeechService
from linesim.speech.service_engines import ServiceRecogniser, ServiceVoice, read_text, wav_upload

_PROVIDER = SpeechProvider(
    name="Cartesia",
    url="https://api.cartesia.ai",
    url_variable="CARTESIA_BASE_URL",
    key_variable="CARTESIA_API_KEY",
    headers={"Cartesia-Version": "2026-08-14"},
)
_VOICE_MODEL, _RECOGNISER_MODEL = "sonic-3.5", "ink-whisper"
_PAGE_SIZE, _MAX_PAGES = 100, 50


class CartesiaVoice(ServiceVoice):
    """A Cartesia voice, which is named by its id."""

    def __init__(self, options: EngineOptions) -> None:
        service = SpeechService(_PROVIDER, options.secrets)
        super().__init__("cartesia", service, options.model or _VOICE_MODEL, options)

    def _synthesise(self, text: str) -> Audio:
        fields = {
            "model_id": self._model,
            "transcript": text,
            "voice": self.name,
            "language": base_language(self._language),
            "output_format": {"container": "raw", "encoding": "pcm_s16le", "sample_rate": SPEECH_RATE},
        }
        return self._request_samples("/tts/bytes", json=fields)


class CartesiaRecogniser(ServiceRecogniser):
    """A Cartesia recogniser."""

    takes_vocabulary = False

    def __init__(self, options: EngineOptions) -> None:
        service = SpeechService(_PROVIDER, options.secrets)
        super().__init__("cartesia", service, options.argument or _RECOGNISER_MODEL, options)

    def _recognise(self, wav: bytes, language: str, terms: list[str]) -> str:
        form = {"model": self._model, "language": language}
        return self._service.request_json("POST", "/stt", read_text, data=form, files=wav_upload(wav))


class _ListedVoice(NamedTuple):
    """Sorts the voices. The oldest wins a tie, so that adding a voice does not change the choice."""

    is_own: bool  # An account's own voice is a clone, and is likely to be the agent's.
    created: str
    voice_id: str
    language: str


def _listed_voices(language: str, secrets: Secrets) -> list[str]:
    """Return the ids of the voices whose own language is this one, in order of preference."""
    service, voices = SpeechService(_PROVIDER, secrets), set()
    query: dict[str, Any] = {"limit": _PAGE_SIZE}
    for _ in range(_MAX_PAGES):
        page, has_more = service.request_json("GET", "/voices", _read_page, params=query)
        voices.update(page)
        if not (page and has_more):
            break
        query["starting_after"] = page[-1].voice_id
    return [voice.voice_id for voice in sorted(voices) if voice.language == base_language(language)]


def _read_page(page: Any) -> tuple[list[_ListedVoice], bool]:
    voices = [
        _ListedVoice(
            bool(voice.get("is_owner")),
            str(voice.get("created_at")),
            read_text(voice, "id"),
            base_language(voice.get("language") or ""),
        )
        for voice in page["data"]
    ]
    return voices, bool(page.get("has_more", True))


VOICE_ENGINE = VoiceEngine(
    open=CartesiaVoice, voices=_listed_voices, takes_model=True, is_local=False, is_paid=True
)
RECOGNISER_ENGINE = RecogniserEngine(open=CartesiaRecogniser, is_local=False, is_paid=True)

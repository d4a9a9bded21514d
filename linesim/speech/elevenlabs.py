"""ElevenLabs' voices and recognisers."""

from typing import Any, NamedTuple

from linesim.audio.samples import Audio
from linesim.config.secrets import Secrets
from linesim.errors import LinesimError
from linesim.speech.engines import EngineOptions, RecogniserEngine, VoiceEngine
from linesim.speech.service import SpeechProvider, SpeechService
from linesim.speech.service_engines import ServiceRecogniser, ServiceVoice, read_text, wav_upload

_PROVIDER = SpeechProvider(
    name="ElevenLabs",
    url="https://api.elevenlabs.io",
    url_variable="ELEVENLABS_BASE_URL",
    key_variable="ELEVENLABS_API_KEY",
    key_header="xi-api-key",
    key_prefix="",
    advice={
        "paid_plan_required": (
            "ElevenLabs lets only a paid plan use this voice (HTTP 402, paid_plan_required): a free account cannot "
            "use library voices through the API. Give --caller-voice the id of a voice that you made, or change plan."
        ),
        "voices_read": (
            "The ElevenLabs key may not list the account's voices. "
            "Give it the voices_read permission, or name a voice with --caller-voice."
        ),
    },
)
_VOICE_MODEL, _RECOGNISER_MODEL = "eleven_multilingual_v2", "scribe_v2"
_PAGE_SIZE, _MAX_PAGES = 100, 50


class ElevenLabsVoice(ServiceVoice):
    """An ElevenLabs voice, which is named by its id."""

    def __init__(self, options: EngineOptions) -> None:
        if not options.argument.isalnum():
            raise LinesimError(
                f'"{options.argument}" is not the id of an ElevenLabs voice. Copy one from its voice library.'
            )
        service = SpeechService(_PROVIDER, options.secrets)
        super().__init__("elevenlabs", service, options.model or _VOICE_MODEL, options)

    def _synthesise(self, text: str) -> Audio:
        return self._request_samples(
            f"/v1/text-to-speech/{self.name}",
            params={"output_format": "pcm_16000"},
            json={"text": text, "model_id": self._model, "seed": 0},
        )


class ElevenLabsRecogniser(ServiceRecogniser):
    """An ElevenLabs recogniser. It sends the vocabulary as key terms."""

    def __init__(self, options: EngineOptions) -> None:
        service = SpeechService(_PROVIDER, options.secrets)
        super().__init__("elevenlabs", service, options.argument or _RECOGNISER_MODEL, options)

    def _recognise(self, wav: bytes, language: str, terms: list[str]) -> str:
        form = {
            "model_id": self._model,
            "language_code": language,
            "tag_audio_events": False,
            "keyterms": terms,
        }
        return self._service.request_json(
            "POST", "/v1/speech-to-text", _read_words, data=form, files=wav_upload(wav)
        )


def _read_words(reply: Any) -> str:
    return " ".join(read_text(word) for word in reply["words"] if word["type"] == "word")


def _account_voices(language: str, secrets: Secrets) -> tuple[str, ...]:
    """Return the ids of the account's voices in order of preference. Each speaks every language."""
    service, ranks = SpeechService(_PROVIDER, secrets), set()
    query: dict[str, Any] = {"page_size": _PAGE_SIZE}
    for _ in range(_MAX_PAGES):
        more, token = service.request_json("GET", "/v2/voices", _read_page, params=query)
        ranks.update(more)
        if not token:
            break
        query["next_page_token"] = token
    return tuple(rank.voice_id for rank in sorted(ranks))


class _Rank(NamedTuple):
    """Sorts the voices. The oldest wins a tie, so that adding a voice does not change the choice."""

    from_library: bool  # A free account cannot use a library voice.
    is_legacy: bool
    is_clone: bool  # A clone is a real person's voice, and is likely to be the agent's.
    created: int
    voice_id: str


def _read_page(page: Any) -> tuple[list[_Rank], str | None]:
    return list(map(_rank, page["voices"])), page.get("next_page_token") if page.get("has_more") else None


def _rank(voice: Any) -> _Rank:
    category = voice.get("category")
    from_library = voice.get("sharing") is not None and not voice.get("is_owner") and category != "premade"
    is_clone, created = category in ("cloned", "professional"), int(voice.get("created_at_unix") or 0)
    return _Rank(from_library, bool(voice.get("is_legacy")), is_clone, created, read_text(voice, "voice_id"))


VOICE_ENGINE = VoiceEngine(
    open=ElevenLabsVoice, voices=_account_voices, takes_model=True, is_local=False, is_paid=True
)
RECOGNISER_ENGINE = RecogniserEngine(open=ElevenLabsRecogniser, is_local=False, is_paid=True)

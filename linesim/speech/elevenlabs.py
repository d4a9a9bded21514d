"""The ElevenLabs voice and recogniser. Both cost money, so their results are cached unless they are being timed."""

import json
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import httpx
import numpy as np

from linesim.audio.edges import trim_silence
from linesim.audio.files import wav_bytes
from linesim.audio.samples import SPEECH_RATE, Audio, from_int16, to_int16
from linesim.config.secrets import Secrets
from linesim.errors import LinesimError
from linesim.language.spoken import spell_out
from linesim.language.tables import base_language
from linesim.speech.cache import PhraseCache, TranscriptCache
from linesim.speech.engines import EngineOptions, RecogniserEngine, VoiceEngine, vocabulary_terms

if TYPE_CHECKING:
    from elevenlabs import Voice

T = TypeVar("T")

_API = "https://api.elevenlabs.io"
_VOICE_MODEL, _RECOGNISER_MODEL = "eleven_multilingual_v2", "scribe_v2"
_REQUEST_SLOTS = threading.BoundedSemaphore(2)  # The free plan allows two requests at once.
_RETRY_WAITS_S = (1.0, 3.0, 8.0, None)
_TIMEOUT_S = 60
_NO_SDK_RETRIES: Any = {"max_retries": 0}
_PAGE_SIZE, _MAX_PAGES = 100, 50


class ElevenLabsVoice:
    """An ElevenLabs voice, which is named by its id."""

    def __init__(self, options: EngineOptions) -> None:
        name = options.argument
        if not name.isalnum():
            raise LinesimError(
                f'"{name}" is not the id of an ElevenLabs voice. Copy one from its voice library.'
            )
        self.name, self._language, self._api = name, options.language, _Api(options.secrets)
        self._phrases = PhraseCache(f"elevenlabs-{name}-{_VOICE_MODEL}")

    def say(self, text: str) -> Audio:
        spelled = spell_out(text, self._language)
        key = f"{self._api.base_url} {spelled}"
        if (samples := self._phrases.get(key)) is None:
            if (audio := trim_silence(self.read(spelled))) is None:
                raise LinesimError(f'ElevenLabs sent no sound for "{text}".')
            samples = to_int16(audio.samples)
            self._phrases.put(key, samples)
        return Audio(from_int16(samples), SPEECH_RATE)

    def read(self, text: str) -> Audio:
        pcm = self._api.send(lambda: self._convert(text))
        return Audio(from_int16(np.frombuffer(pcm, "<i2", len(pcm) // 2)), SPEECH_RATE)

    def _convert(self, text: str) -> bytes:
        """Return the whole response. The request is made, and can fail, only as its chunks are read."""
        chunks = self._api.client.text_to_speech.convert(
            self.name,
            text=text,
            model_id=_VOICE_MODEL,
            output_format="pcm_16000",
            seed=0,
            request_options=_NO_SDK_RETRIES,
        )
        return b"".join(chunks)


class ElevenLabsRecogniser:
    """The ElevenLabs recogniser. It ignores `effort`, and sends the vocabulary as key terms."""

    def __init__(self, options: EngineOptions) -> None:
        self._model, self._api = options.argument or _RECOGNISER_MODEL, _Api(options.secrets)
        self._transcripts = TranscriptCache() if options.may_cache else None
        self.name = f"elevenlabs:{self._model}"

    def transcribe(
        self, audio: Audio, *, language: str = "en", vocabulary: str | None = None, effort: str = "usual"
    ) -> str:
        wav, terms = wav_bytes(audio), vocabulary_terms(vocabulary)
        request = partial(self._convert, wav, base_language(language), terms)
        if self._transcripts is None:
            return self._api.send(request)
        asked = json.dumps([self._api.base_url, self._model, language, *terms]).encode() + wav
        if (text := self._transcripts.get(asked)) is None:
            text = self._api.send(request)
            self._transcripts.put(asked, text)
        return text

    def _convert(self, wav: bytes, language: str, terms: list[str]) -> str:
        hint: dict[str, Any] = {"keyterms": terms} if terms else {}
        result: Any = self._api.client.speech_to_text.convert(
            model_id=self._model,
            file=("speech.wav", wav, "audio/wav"),
            language_code=language,
            tag_audio_events=False,
            request_options=_NO_SDK_RETRIES,
            **hint,
        )
        return " ".join(word.text for word in result.words if word.type == "word")


class _Api:
    def __init__(self, secrets: Secrets) -> None:
        key = secrets.require("ELEVENLABS_API_KEY")
        from elevenlabs.client import ElevenLabs

        self.base_url = secrets.variables.get("ELEVENLABS_BASE_URL") or _API
        self.client = ElevenLabs(base_url=self.base_url, api_key=key, timeout=_TIMEOUT_S)

    def send(self, request: Callable[[], T]) -> T:
        from elevenlabs.core.api_error import ApiError

        for wait_s in _RETRY_WAITS_S:
            try:
                with _REQUEST_SLOTS:
                    return request()
            except ApiError as error:
                status = error.status_code or 0
                failure, is_transient = _failure_message(status, error.body), status == 429 or status >= 500
            except httpx.HTTPError as error:
                failure, is_transient = f"ElevenLabs did not answer ({type(error).__name__}).", True
            except Exception as error:  # The SDK's parsing errors have no common base class.
                failure = f"ElevenLabs sent a response that cannot be read ({type(error).__name__})."
                is_transient = False
            if wait_s is None or not is_transient:
                break
            time.sleep(wait_s)
        raise LinesimError(failure)


def _failure_message(status: int, body: Any) -> str:
    detail = body.get("detail", body) if isinstance(body, dict) else getattr(body, "detail", body)
    if "paid_plan_required" in str(detail):
        return (
            "ElevenLabs lets only a paid plan use this voice (HTTP 402, paid_plan_required): a free account cannot "
            "use library voices through the API. Give --caller-voice the id of a voice that you made, or change plan."
        )
    if "voices_read" in str(detail):
        return (
            "The ElevenLabs key may not list the account's voices. "
            "Give it the voices_read permission, or name a voice with --caller-voice."
        )
    if status == 401 and "quota" in str(detail).lower():
        return "The ElevenLabs quota is used up. Wait for it to renew, or change plan."
    if status == 401:
        return "ElevenLabs refused the key. Check ELEVENLABS_API_KEY."
    first = detail[0] if isinstance(detail, list) and detail else detail
    words = (
        first.get("message") or first.get("msg") if isinstance(first, dict) else getattr(first, "msg", first)
    )
    meaning = "is busy, or has too many requests at once" if status == 429 else "failed"
    return f"ElevenLabs {meaning} (HTTP {status}): {str(words)[:200]}"


def _account_voices(language: str, secrets: Secrets) -> tuple[str, ...]:
    """Return the ids of the account's voices in order of preference. Each speaks every language."""
    api = _Api(secrets)
    search = partial(api.client.voices.search, page_size=_PAGE_SIZE, request_options=_NO_SDK_RETRIES)

    def read_page(token: str | None) -> tuple[list[_Rank], str | None]:
        page = search(next_page_token=token)
        return [_rank(voice) for voice in page.voices], page.next_page_token if page.has_more else None

    ranks, token = set(), None
    for _ in range(_MAX_PAGES):
        more, token = api.send(partial(read_page, token))
        ranks.update(more)
        if not token:
            break
    return tuple(rank.voice_id for rank in sorted(ranks))


class _Rank(NamedTuple):
    """Sorts the voices. The oldest wins a tie, so that adding a voice does not change the choice."""

    from_library: bool  # A free account cannot use a library voice.
    is_legacy: bool
    is_clone: bool  # A clone is a real person's voice, and is likely to be the agent's.
    created: int
    voice_id: str


def _rank(voice: "Voice") -> _Rank:
    from_library = voice.sharing is not None and not voice.is_owner and voice.category != "premade"
    is_clone = voice.category in ("cloned", "professional")
    created = int(voice.created_at_unix or 0)
    return _Rank(from_library, bool(voice.is_legacy), is_clone, created, str(voice.voice_id))


VOICE_ENGINE = VoiceEngine(open=ElevenLabsVoice, voices=_account_voices, is_local=False, is_paid=True)
RECOGNISER_ENGINE = RecogniserEngine(open=ElevenLabsRecogniser, is_local=False, is_paid=True)

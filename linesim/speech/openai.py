"""The voice and the recogniser of OpenAI's audio API, and of any server that is compatible with it."""

from typing import Any
from urllib.parse import urlsplit

from linesim.audio.samples import Audio
from linesim.config.secrets import Secrets
from linesim.errors import LinesimError
from linesim.httpclient import is_loopback
from linesim.speech.engines import EngineOptions, RecogniserEngine, VoiceEngine
from linesim.speech.service import SpeechProvider, SpeechService
from linesim.speech.service_engines import ServiceRecogniser, ServiceVoice, read_text, wav_upload

_PROVIDER = SpeechProvider(
    name="OpenAI",
    url="https://api.openai.com/v1",
    url_variable="OPENAI_BASE_URL",
    key_variable="OPENAI_API_KEY",
    header_variables={"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"},
)
_VOICES = ("onyx", "nova", "echo", "shimmer")  # Many compatible servers map these names to their own voices.


class OpenAiVoice(ServiceVoice):
    """A voice of `/audio/speech`. It asks for WAV, since raw samples come at a rate that each server chooses."""

    def __init__(self, options: EngineOptions) -> None:
        url, model = _split_address(options.model)
        if not model:
            raise LinesimError(
                "An OpenAI-compatible voice has no default model. Write --tts openai:MODEL, or a server's URL#MODEL. "
                "In a bench, write --voice openai:MODEL:VOICE or URL#MODEL:VOICE."
            )
        super().__init__("openai", SpeechService(_PROVIDER, options.secrets, url), model, options)

    def _synthesise(self, text: str) -> Audio:
        fields = {"model": self._model, "input": text, "voice": self.name, "response_format": "wav"}
        return self._request_file("/audio/speech", json=fields)


class OpenAiRecogniser(ServiceRecogniser):
    """A recogniser of `/audio/transcriptions`. It asks for `json`, which is the one format that every model has."""

    def __init__(self, options: EngineOptions) -> None:
        url, model = _split_address(options.argument)
        if not model:
            raise LinesimError(
                "An OpenAI-compatible recogniser has no default model. Write --stt openai:MODEL, such as "
                "openai:gpt-transcribe, or a server's URL#MODEL."
            )
        super().__init__("openai", SpeechService(_PROVIDER, options.secrets, url), model, options)

    def _recognise(self, wav: bytes, language: str, terms: list[str]) -> str:
        fields: dict[str, Any] = {"model": self._model, "response_format": "json"}
        if self._model.startswith("gpt-transcribe"):  # This model takes both hints under other names.
            fields |= {"languages[]": [language], "keywords[]": terms}
        else:
            fields |= {"language": language, "prompt": ", ".join(terms)}
        form = {name: value for name, value in fields.items() if value}
        return self._service.request_json(
            "POST", "/audio/transcriptions", read_text, data=form, files=wav_upload(wav)
        )


def is_on_this_machine(argument: str, secrets: Secrets) -> bool:
    """Return whether the server of MODEL or URL#MODEL has a loopback address."""
    url = _split_address(argument)[0] or secrets.variables.get(_PROVIDER.url_variable, "")
    try:
        return is_loopback(urlsplit(url).hostname or "")
    except ValueError:
        return False


def _split_address(argument: str) -> tuple[str | None, str]:
    """Return the URL, if there is one, and the model of MODEL or URL#MODEL."""
    if not argument.lower().startswith(("http:", "https:")):
        return None, argument
    url, _, model = argument.partition("#")
    return url, model


VOICE_ENGINE = VoiceEngine(
    open=OpenAiVoice, voices=lambda language, secrets: _VOICES, takes_model=True, is_local=False, is_paid=True
)
RECOGNISER_ENGINE = RecogniserEngine(open=OpenAiRecogniser, is_local=False, is_paid=True)

"""Chooses voices: in the right language, and never one that somebody else on the call has."""

from collections.abc import Iterable
from pathlib import Path
from typing import Protocol

from linesim.config.secrets import Secrets
from linesim.errors import LinesimError
from linesim.speech.engines import CALLER_VOICES, TELEVISION_VOICE, Voice, open_voice
from linesim.speech.spoken import base_language

_PIPER = {
    "en": (*CALLER_VOICES, TELEVISION_VOICE),
    "de": ("de_DE-thorsten-medium", "de_DE-kerstin-low"),
    "es": ("es_ES-davefx-medium", "es_MX-ald-medium"),
    "fr": ("fr_FR-siwis-medium", "fr_FR-tom-medium"),
    "hi": ("hi_IN-pratham-medium", "hi_IN-priyamvada-medium"),
    "it": ("it_IT-paola-medium", "it_IT-riccardo-x_low"),
    "pt": ("pt_BR-faber-medium", "pt_BR-edresson-low"),
}
_ELEVENLABS = ("JBFqnCBsd6RMkjVDRZzb", "EXAVITQu4vr4xnSDxMaL")  # stock voices, which speak every language


def usual_voices(language: str) -> tuple[str, ...]:
    return _PIPER.get(base_language(language), ())


class Cast(Protocol):
    def caller(self, language: str = "en") -> Voice: ...

    def bystander(self, language: str = "en") -> Voice:
        """For an aside."""


class Casting:
    def __init__(
        self, tts: str, asked: str | None, agents_voices: Iterable[str | None], secrets: Secrets
    ) -> None:
        """An agent's echo canceller, or its speaker filter, could take a caller with its own voice for itself."""
        self._tts, self._asked, self._secrets = tts, asked, secrets
        self._taken = {_stem(name) for name in agents_voices if name}
        self._open: dict[tuple[str, str], Voice] = {}
        if asked is not None and _stem(asked) in self._taken:
            raise LinesimError(
                f'"{asked}" is the agent\'s own voice. Give the caller another with --caller-voice.'
            )

    def caller(self, language: str = "en") -> Voice:
        return self._voice(self._asked or self._free(language, set()), language)

    def bystander(self, language: str = "en") -> Voice:
        return self._voice(self._free(language, {_stem(self.caller(language).name)}, last=True), language)

    def _free(self, language: str, besides: set[str], *, last: bool = False) -> str:
        names = _ELEVENLABS if self._tts == "elevenlabs" else usual_voices(language)
        free = [name for name in names if _stem(name) not in self._taken | besides]
        if not free:
            raise LinesimError(
                f'There is no default voice left for the language "{language}". Give --caller-voice.'
            )
        return free[-1 if last else 0]

    def _voice(self, name: str, language: str) -> Voice:
        if (name, language) not in self._open:
            self._open[name, language] = open_voice(self._tts, name, language, self._secrets)
        return self._open[name, language]


def _stem(voice: str) -> str:
    return Path(voice).name.removesuffix(".onnx").casefold()

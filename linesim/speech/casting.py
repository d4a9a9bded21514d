"""Chooses voices: in the right language, and never one that somebody else on the call has."""

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Protocol

from linesim.config.secrets import Secrets
from linesim.errors import LinesimError
from linesim.speech.engines import Voice, open_voice
from linesim.speech.piper import DEFAULT_VOICES
from linesim.speech.spoken import base_language


def usual_voices(language: str) -> tuple[str, ...]:
    return DEFAULT_VOICES.get(base_language(language), ())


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
        from_account = self._tts == "elevenlabs"
        names = self._account_voices if from_account else usual_voices(language)
        free = [name for name in names if _stem(name) not in self._taken | besides]
        if from_account:
            if not free:
                raise LinesimError(
                    "The ElevenLabs account has no voice that is not already on the call. "
                    "Add a voice to it, or give the id of another with --caller-voice."
                )
            return free[0]
        if not free:
            raise LinesimError(
                f'There is no default voice left for the language "{language}". Give --caller-voice.'
            )
        return free[-1 if last else 0]

    @cached_property
    def _account_voices(self) -> tuple[str, ...]:
        from linesim.speech.elevenlabs import account_voices

        return account_voices(self._secrets)

    def _voice(self, name: str, language: str) -> Voice:
        if (name, language) not in self._open:
            self._open[name, language] = open_voice(self._tts, name, language, self._secrets)
        return self._open[name, language]


def _stem(voice: str) -> str:
    return Path(voice).name.removesuffix(".onnx").casefold()

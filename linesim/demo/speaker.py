"""Turns the demo agent's replies into the text that it logs and the audio that it plays, with their faults."""

import itertools
import re
from collections.abc import AsyncIterator
from dataclasses import dataclass

import numpy as np

from linesim.audio.samples import Audio
from linesim.demo.audio_faults import AUDIO_FAULTS, spoil_audio
from linesim.demo.faults import apply_speaking_faults, strength_of
from linesim.demo.language import Prompt
from linesim.demo.models import SpeechModels
from linesim.demo.spanish import spanish_for
from linesim.line.seeding import SeededRandom

# These faults lie in the agent's audio path, so they spoil the greeting too.
_IN_GREETING = {"gaps", "faint", "overdriven", "plays-slow", "plays-fast", "clicks"}
_SECOND_REPLIES = (
    Prompt.FIRST_SPECIAL,
    Prompt.SECOND_SPECIAL,
    Prompt.THIRD_SPECIAL,
    Prompt.CHOICES,
    Prompt.SOLD,
)

_LAST_WORD = re.compile(r"\b(\w+)(?=[.?!]$)")
# For each strength, this has the markup around a word as it is written, and as a voice reads it.
_MARKUP = (
    (r"*\1*", r"asterisk \1 asterisk"),
    (r"**\1**", r"asterisk asterisk \1 asterisk asterisk"),
    (r"<emphasis>\1</emphasis>", r"less than emphasis greater than \1 less than slash emphasis greater than"),
)


@dataclass(frozen=True)
class Utterance:
    """The text of a reply, and its audio, which is made as it is asked for."""

    text: str
    audio: AsyncIterator[Audio]


class Speaker:
    """Prepares the replies of one call, in order. The first is the greeting."""

    def __init__(self, models: SpeechModels, faults: frozenset[str], random: SeededRandom) -> None:
        self._models, self._faults, self._random = models, faults, random
        self._numbers = itertools.count()

    def prepare(self, sentences: tuple[str, ...]) -> Utterance:
        number = next(self._numbers)
        if self._is_in_spanish(number):
            text, recording = spanish_for(sentences)
            return Utterance(text, self._spoiled(_only(recording), number))
        written = spoken = sentences
        if number and (strength := strength_of("markup", self._faults)):
            first, *rest = sentences
            written, spoken = ((_LAST_WORD.sub(form, first), *rest) for form in _MARKUP[strength - 1])
        played = apply_speaking_faults(spoken, self._faults) if number else spoken
        return Utterance(" ".join(written), self._spoiled(self._synthesised(played), number))

    def _is_in_spanish(self, number: int) -> bool:
        """The strengths are the first reply, every reply, and the greeting too."""
        return (False, number == 1, number >= 1, True)[strength_of("wrong-language", self._faults)]

    async def _synthesised(self, sentences: tuple[str, ...]) -> AsyncIterator[Audio]:
        for sentence in sentences:
            yield await self._models.speak(sentence)

    async def _spoiled(self, sentences: AsyncIterator[Audio], number: int) -> AsyncIterator[Audio]:
        """Yield each sentence as soon as it is made or, if an audio fault applies, the whole reply at once."""
        names = [
            name
            for name in AUDIO_FAULTS
            if strength_of(name, self._faults) and (number or name in _IN_GREETING)
        ]
        if not names:
            async for sentence in sentences:
                yield sentence
        elif parts := [sentence async for sentence in sentences]:
            for name in names:
                random = self._random.of(str(number), name)
                other = await self._models.speak(_SECOND_REPLIES[random.integers(len(_SECOND_REPLIES))])
                kept = parts[:-1] if name == "loops" else []
                strength = strength_of(name, self._faults)
                parts = [*kept, spoil_audio(_joined(parts[len(kept) :]), name, strength, random, other)]
            yield _joined(parts)


async def _only(audio: Audio) -> AsyncIterator[Audio]:
    yield audio


def _joined(parts: list[Audio]) -> Audio:
    return Audio(np.concatenate([part.samples for part in parts]), parts[0].rate)

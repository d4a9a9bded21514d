"""The demo agent's voice and recogniser, which all its calls share."""

import asyncio
import sys

import numpy as np

from linesim.audio.levels import at_speech_level
from linesim.audio.samples import Audio
from linesim.demo.language import Prompt
from linesim.speech.engines import Recogniser, Voice
from linesim.speech.priority import low_priority_executor

_VOCABULARY = (
    "Golden Dragon restaurant. Orange chicken, kung pao chicken, spring rolls, fried rice, beef noodles, "
    "dumplings, wonton soup. For pickup or delivery. Book a table. Specials, gift card."
)

_NICENESS = 5
_SENTENCE_GAP_S = 0.2
_NOTICE_AFTER_S = 2.0


class SpeechModels:
    """Runs each model on its own thread, so that one call's reply never waits for another's recognition."""

    def __init__(self, voice: Voice, recogniser: Recogniser) -> None:
        self._voice, self._recogniser = voice, recogniser
        self._speaking, self._hearing = low_priority_executor(_NICENESS), low_priority_executor(_NICENESS)
        self._prompts: dict[str, Audio] = {}

    async def warm_up(self) -> None:
        """Load the models and synthesise the prompts. Loading blocks every thread, so it precedes all calls."""
        loop = asyncio.get_running_loop()
        engines = ((self._speaking, self._voice), (self._hearing, self._recogniser))
        loads = [(thread, each.load) for thread, each in engines if hasattr(each, "load")]
        await asyncio.gather(*(loop.run_in_executor(thread, load) for thread, load in loads))
        await self.speak(Prompt.WELCOME)
        notice = loop.call_later(_NOTICE_AFTER_S, _print_synthesis_notice)
        try:
            self._prompts = {sentence: await self.speak(sentence) for sentence in Prompt}
        finally:
            notice.cancel()

    async def hear(self, audio: Audio) -> str:
        return await asyncio.get_running_loop().run_in_executor(self._hearing, self._transcribe, audio)

    async def speak(self, sentence: str) -> Audio:
        """Return the sentence at the nominal level, with the pause that follows it."""
        if sentence in self._prompts:
            return self._prompts[sentence]
        return await asyncio.get_running_loop().run_in_executor(self._speaking, self._synthesise, sentence)

    def close(self) -> None:
        for thread in (self._speaking, self._hearing):
            thread.shutdown(wait=False, cancel_futures=True)

    def _transcribe(self, audio: Audio) -> str:
        return self._recogniser.transcribe(audio, vocabulary=_VOCABULARY, effort="hurried")

    def _synthesise(self, sentence: str) -> Audio:
        audio = at_speech_level(self._voice.say(sentence))
        return Audio(np.pad(audio.samples, (0, round(_SENTENCE_GAP_S * audio.rate))), audio.rate)


def _print_synthesis_notice() -> None:
    print("The demo agent is synthesising its phrases. They are kept for next time.", file=sys.stderr)

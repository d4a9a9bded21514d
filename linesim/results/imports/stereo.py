"""Finds and transcribes the speech on both channels of an imported recording, one channel on each core."""

import asyncio
import contextlib
import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from operator import methodcaller
from pathlib import Path

from linesim.audio.detector import Span, SpeechDetector
from linesim.audio.files import read_channel
from linesim.caller.turns import interleave
from linesim.language.words import words
from linesim.results.imports.recordings import detect_channel, without_echoes
from linesim.runs.transcription import MARGIN_MS, HeardPhrases, Transcriber
from linesim.speech.recognisers import Recognisers
from linesim.transcripts.utterance import Side, Utterance

_MURMUR = re.compile(r"\W*(m+\W?h+m+|u+h*\W?h+u+h*)\W*", re.IGNORECASE)


@dataclass
class HeardChannel:
    """The speech of one channel, with the transcript of each of its phrases."""

    detector: SpeechDetector
    speech: list[Span]
    phrases: HeardPhrases
    transcriber: Transcriber

    @property
    def texts(self) -> list[str]:
        return [heard.result().text for heard in self.phrases.values()]

    def utterances(self, side: Side) -> list[Utterance]:
        """Return the phrases. One without words has no text."""
        return [
            Utterance(side, _as_said(text), *edges)
            for edges, text in zip(self.phrases, self.texts, strict=True)
        ]


def _as_said(text: str) -> str:
    """A recogniser spells a murmur in many ways, such as "Uhuh" and "Mhmm"."""
    if _MURMUR.fullmatch(text):
        return "Uh-huh." if "u" in text.lower() else "Mm-hm."
    return text if words(text) else ""


@contextlib.contextmanager
def channel_transcribers(recognisers: Recognisers) -> Iterator[list[Transcriber]]:
    """Yield a transcriber for each channel, with a thread of its own."""
    with ThreadPoolExecutor(1, "linesim-left") as left, ThreadPoolExecutor(1, "linesim-right") as right:
        yield [Transcriber(recognisers, left), Transcriber(recognisers, right)]


async def hear_channels(
    recording: Path,
    transcribers: Sequence[Transcriber],
    languages: Sequence[str],
    check_stop: Callable[[], None],
) -> list[HeardChannel]:
    """Return the left channel and the right one."""
    detectors = await asyncio.gather(
        *(asyncio.to_thread(detect_channel, recording, channel, check_stop) for channel in (0, 1))
    )
    channels = []
    for channel, (own, other) in enumerate((detectors, reversed(detectors))):
        speech = await asyncio.to_thread(list, without_echoes(recording, channel, own.spans, other.spans))
        channels.append(HeardChannel(own, speech, {}, transcribers[channel]))
    phrases = (
        (channel, phrase)
        for channel, heard in enumerate(channels)
        for turn in interleave([], heard.speech)
        for phrase in turn.phrases or []
    )

    async def transcribe_with(transcriber: Transcriber) -> None:
        for channel, phrase in phrases:
            audio = read_channel(recording, channel, phrase.start_ms - MARGIN_MS, phrase.end_ms + MARGIN_MS)
            request = methodcaller("transcribe", audio, languages[0], others=languages[1:])
            task = asyncio.create_task(transcriber.ask(request))
            channels[channel].phrases[phrase.start_ms, phrase.end_ms] = task
            await task

    await asyncio.gather(*map(transcribe_with, transcribers))
    return channels

"""Transcribes a call's recording. Only detected speech is transcribed, and never with a hint from the golden.

A golden's terms reach a model only afterwards, to be scored against what was heard without them.
"""

import asyncio
import contextlib
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from functools import partial
from operator import attrgetter, methodcaller
from pathlib import Path
from typing import TypeVar

import numpy as np

from linesim.audio.detector import Span, SpeechDetector
from linesim.audio.files import channel_blocks, read_channel
from linesim.audio.samples import Audio
from linesim.caller.turns import agent_turn, interleave
from linesim.clock import TICK_MS
from linesim.judges.checks import in_judge_thread
from linesim.judges.doubts import plan_trials, turns_to_hear_again
from linesim.judges.transcripts import listed_languages
from linesim.language.tables import base_language
from linesim.language.words import words
from linesim.line.concealment import FRAME_MS, Concealer
from linesim.record.call import CallRecord, Stop
from linesim.record.turn import Phrase, Transcript, Turn
from linesim.runs.languages import note_language, settle_languages
from linesim.speech import transcripts
from linesim.speech.batching import MAX_BATCH
from linesim.speech.decoding import recognition_threads
from linesim.speech.recognisers import Recognisers
from linesim.speech.whisper_model import larger_model

T = TypeVar("T")

CALLER, AGENT = 0, 1
MARGIN_MS = 200

_MISLED = (
    "linesim found turns by energy, to hold so many calls, and took another sound for the agent's speech"
)
_MISSED = "linesim found turns by energy, to hold so many calls, and missed some of the agent's speech"
_SLACK_MS = 1000

HeardPhrases = dict[tuple[int, int], asyncio.Task[transcripts.RecognisedSpeech]]
"""The transcripts of one call's phrases by their edges, so that none is transcribed twice."""


def pool_size() -> int:
    """Return how many requests fill a batch on every core. The models themselves use one thread for each core."""
    return recognition_threads() * MAX_BATCH


class Transcriber:
    """Runs the speech recognisers on parts of recordings, in worker threads."""

    def __init__(
        self, recognisers: Recognisers, worker: Executor | None, pool: Executor | None = None
    ) -> None:
        """Requests run on `worker`, one at a time, unless there is a `pool` of `pool_size()` threads."""
        self.name, self.revision = recognisers.id.name, recognisers.id.revision
        self._recognisers, self.worker, self._pool = recognisers, worker, pool or worker
        self._backlog = asyncio.Semaphore(1 if pool is None else pool_size() // 2)

    async def ask(self, request: Callable[[Recognisers], T], *, is_urgent: bool = False) -> T:
        """Run a request where the models are. A cluster pickles it, so it holds no record and no path.

        Calls that have ended queue few requests at a time, so that an urgent one from a live call overtakes them.
        """
        async with contextlib.nullcontext() if is_urgent else self._backlog:
            return await asyncio.get_running_loop().run_in_executor(self._pool, request, self._recognisers)

    async def _ask_in(
        self, languages: Sequence[str], request: Callable[[Recognisers], T], *, is_urgent: bool = False
    ) -> T:
        """Run a request on the recognisers for a call in these languages."""
        if larger_model(languages):
            request = partial(_for_call, languages, request)
        return await self.ask(request, is_urgent=is_urgent)

    async def recognise(self, audio: Audio, language: str) -> str:
        """Transcribe speech that is known to be in this language, as the caller's is."""
        request = methodcaller("transcribe", audio, language, detect_language=False)
        transcript: transcripts.RecognisedSpeech = await self._ask_in([language], request)
        return transcript.text

    async def transcribe(
        self, record: CallRecord, recording: Path, known: HeardPhrases | None = None
    ) -> None:
        """Transcribe both sides, the caller as the line delivered it."""
        language = base_language(record.golden.main_language)
        for turn in record.turns_of("caller"):
            if turn.is_speech:
                audio = _as_delivered(recording, turn, record.line.delivered.concealed)
                turn.reference = await self.recognise(audio, language)
        await self.transcribe_agent(record, recording, known)

    async def transcribe_agent(
        self, record: CallRecord, recording: Path, known: HeardPhrases | None = None
    ) -> None:
        """Transcribe the agent's side with the first recogniser. Drop its sounds that have no words."""
        record.recogniser, record.recogniser_revision = self.name, self.revision
        if larger_model(languages := listed_languages(record)):
            first = await self._ask_in(languages, attrgetter("id"))
            record.recogniser, record.recogniser_revision = first.name, first.revision
        turns = []
        for turn in record.turns:
            if turn.speaker == "caller":
                turns.append(turn)
            elif phrases := await self._phrases(turn, recording, languages, known or {}):
                turns.append(agent_turn(phrases, record.prompt_of(turn)))
        record.turns = turns
        await self.settle_languages(record, recording)

    async def settle_languages(self, record: CallRecord, recording: Path, *, keep_text: bool = False) -> None:
        """Detect the languages that the first recogniser left open. With `keep_text`, no transcript changes."""
        ask = partial(self._ask_in, listed_languages(record))
        await settle_languages(record, ask, lambda each: _agent_audio(recording, [each]), keep_text)

    async def retranscribe(self, record: CallRecord, recording: Path) -> None:
        """Give each turn on which a check depends to the other recognisers, and score the terms left in doubt."""
        # If a term is not confirmed where it was first heard, its check depends on the other turns too.
        while turns := await in_judge_thread(turns_to_hear_again, record):
            for turn in turns:
                await self.hear_again(record, turn, recording)
        for trial in await in_judge_thread(plan_trials, record):
            audio = _agent_audio(recording, trial.phrases)
            request = methodcaller("score", audio, trial.texts, trial.language)
            for scores in await self._ask_in(listed_languages(record), request):
                log_probs = {score.text: score.log_prob for score in scores}
                trial.turn.scores.extend(trial.scores(_noted(record, scores[0].recogniser), log_probs))

    async def transcribe_reply(
        self, recording: Path, languages: Sequence[str], speech: Sequence[Span], known: HeardPhrases
    ) -> str:
        """Transcribe one reply while the call is still going on, and add its phrases to `known`."""
        turn = interleave([], speech)[0]
        phrases = await self._phrases(turn, recording, languages, known, is_urgent=True)
        return " ".join(str(phrase.text) for phrase in phrases)

    async def hear_again(self, record: CallRecord, turn: Turn, recording: Path) -> None:
        """Add what the other recognisers hear to each phrase of the agent's turn."""
        for phrase in turn.phrases or []:
            language = phrase.language or base_language(record.golden.main_language)
            audio = _agent_audio(recording, [phrase])
            request = methodcaller("second_opinions", audio, language)
            opinions = await self._ask_in(listed_languages(record), request)
            phrase.transcripts = [
                Transcript(recogniser=_noted(record, each.recogniser), text=each.text) for each in opinions
            ]
        turn.second_text = " ".join(phrase.transcripts[0].text for phrase in turn.phrases or [])

    async def second_opinions(
        self, recording: Path, languages: Sequence[str], speech: Sequence[Span]
    ) -> list[str]:
        """Return one reply as each further recogniser hears it, while the call is still going on."""
        parts: dict[str, list[str]] = {}
        for phrase in interleave([], speech)[0].phrases or []:
            request = methodcaller("second_opinions", _agent_audio(recording, [phrase]), languages[0])
            for opinion in await self._ask_in(languages, request, is_urgent=True):
                parts.setdefault(opinion.recogniser.name, []).append(opinion.text)
        return [" ".join(texts) for texts in parts.values()]

    async def _phrases(
        self,
        turn: Turn,
        recording: Path,
        languages: Sequence[str],
        known: HeardPhrases,
        *,
        is_urgent: bool = False,
    ) -> list[Phrase]:
        phrases = []
        for phrase in turn.phrases or []:
            if (edges := (phrase.start_ms, phrase.end_ms)) not in known:
                audio = _agent_audio(recording, [phrase])
                request = methodcaller("transcribe", audio, languages[0], others=languages[1:])
                known[edges] = asyncio.create_task(self._ask_in(languages, request, is_urgent=is_urgent))
            # A caller may stop waiting for a transcript, which the record still needs.
            heard = await (asyncio.shield(known[edges]) if is_urgent else known[edges])
            if words(heard.text):
                kept = Phrase(start_ms=phrase.start_ms, end_ms=phrase.end_ms, text=heard.text)
                if heard.language_probability is not None:
                    note_language(kept, heard)
                phrases.append(kept)
        return phrases


def _for_call(languages: Sequence[str], request: Callable[[Recognisers], T], recognisers: Recognisers) -> T:
    return request(recognisers.for_call(languages))


def _noted(record: CallRecord, recogniser: transcripts.RecogniserId) -> str:
    """Add the recogniser to those that the record names, and return its name."""
    if recogniser.name != record.recogniser:
        record.other_recognisers[recogniser.name] = recogniser.revision
    return recogniser.name


def _agent_audio(recording: Path, phrases: Sequence[Phrase]) -> Audio:
    return read_channel(recording, AGENT, phrases[0].start_ms - MARGIN_MS, phrases[-1].end_ms + MARGIN_MS)


def _as_delivered(recording: Path, turn: Turn, concealed: bool) -> Audio:
    """Return the audio that was sent, with its lost packets concealed as any phone would."""
    lost_ms = [] if concealed else turn.lost_ms or []
    start_ms = max(turn.start_ms - MARGIN_MS, 0)
    start_ms += (lost_ms[0] - start_ms) % TICK_MS if lost_ms else 0
    audio = read_channel(recording, CALLER, start_ms, turn.end_ms + MARGIN_MS)
    concealer = Concealer(audio.rate)
    lost = np.zeros(len(audio.samples) // concealer.frame, np.bool_)
    for at_ms in lost_ms:
        lost[max(at_ms - start_ms, 0) // FRAME_MS : max(at_ms - start_ms + TICK_MS, 0) // FRAME_MS] = True
    return Audio(concealer.process(audio.samples, lost), audio.rate)


def detect_speech(record: CallRecord, recording: Path) -> list[Span]:
    """Find the agent's speech with the voice detector, which a crowded run cannot afford during its calls."""
    detector, read = None, 0
    early_ms = 0 if record.early_media_ms is None else record.answered_ms or 0
    for block in channel_blocks(recording, AGENT):
        detector = detector or SpeechDetector(block.rate)
        block.samples[: max(early_ms * block.rate // 1000 - read, 0)] = 0
        detector.feed(block.samples)
        read += len(block.samples)
    if detector is None:
        return []
    detector.finish()
    return detector.spans


def replace_speech(record: CallRecord, speech: list[Span]) -> None:
    """Replace the speech that energy detection found. If that misled the caller, the call is our own fault."""
    by_energy, replies = record.speech, {(turn.step, turn.attempt) for turn in record.turns_of("agent")}
    record.speech, record.turns = speech, interleave(record.turns_of("caller"), speech, record.golden.pickup)
    confirmed = {(turn.step, turn.attempt) for turn in record.turns_of("agent")}
    cause = record.stopped and record.stopped.cause
    if record.stopped is not None and not record.stopped.blames_agent:
        return
    if replies - confirmed or (cause == "endless" and _last_ms(speech) < _last_ms(by_energy) - _SLACK_MS):
        record.stopped = Stop(cause="fault", reason=_MISLED)
    elif cause == "silent" and _last_ms(speech) > _last_ms(by_energy) + _SLACK_MS:
        record.stopped = Stop(cause="fault", reason=_MISSED)


def _last_ms(speech: Sequence[Span]) -> int:
    return speech[-1].end_ms if speech else 0

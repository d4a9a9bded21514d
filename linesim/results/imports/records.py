"""Fills in the record of one imported call from its recording, its transcript or its export."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from linesim.audio.detector import Span
from linesim.caller.turns import interleave
from linesim.errors import LinesimError
from linesim.judges.alignment import match_log_to_turns
from linesim.judges.platform_record import platform_failure
from linesim.judges.transcripts import listed_languages
from linesim.record.call import CallRecord, Stop
from linesim.record.imported import Channel, ImportSource
from linesim.record.turn import Turn
from linesim.record.unsure import mark_unsure
from linesim.results.imports import times
from linesim.results.imports.channels import (
    CHANNELS,
    channel_warning,
    choose_caller_channel,
    unknown_channel_error,
)
from linesim.results.imports.expectations import Expectations
from linesim.results.imports.exports import Conversation
from linesim.results.imports.recordings import copy_recording, detect_channel, swap_channels
from linesim.results.imports.stereo import hear_channels
from linesim.results.imports.turns import (
    CallerSide,
    place_in_log,
    read_caller_side,
    settle_replies,
    transcript_turns,
)
from linesim.runs.transcription import Transcriber
from linesim.transcripts.utterance import Utterance
from linesim.transports.agent_log.parse import MAX_EVENTS, MAX_TEXT

_TIMES_DO_NOT_FIT = "The transcript's times do not fit its mono recording, so no reply was timed."


@dataclass(frozen=True)
class RecordBuilder:
    """Fills in records. `transcribers` loads the recognisers, which only a stereo recording needs."""

    expectations: Expectations
    caller_channel: Channel | None
    transcribers: Callable[[], Sequence[Transcriber]]
    check_stop: Callable[[], None]

    async def fill(
        self, record: CallRecord, conversation: Conversation | None, original: Path | None, recording: Path
    ) -> None:
        """Copy the `original` to `recording`, and find the turns. Raise `LinesimError` for a call that is unfit."""
        source = record.imported
        assert source is not None
        if conversation is not None:
            _add_reported_facts(record, source, conversation)
        if original is not None:
            copied = await asyncio.to_thread(copy_recording, original, recording, self.check_stop)
            record.duration_ms, record.answered_ms = copied.duration_ms, 0
            source.audio = "stereo" if copied.is_stereo else "mono"
        if original is not None and source.audio == "stereo":
            await self._from_stereo(record, source, conversation, original, recording)
        elif conversation is None:
            raise LinesimError(
                f"{original} has both sides in one channel, and no transcript. Put one beside it, as "
                f"{original.stem if original else 'call'}.txt, or export the recording in stereo."
            )
        elif conversation.problem is not None or not conversation.utterances:
            problem = platform_failure(record) or conversation.problem or (record.log and record.log.problem)
            record.stopped = Stop(cause="not_placed", reason=problem or "the transcript is empty")
        else:
            await self._from_transcript(record, source, conversation, recording)
        record.timing = record.measure_timing()
        mark_unsure(record)

    async def _from_stereo(
        self,
        record: CallRecord,
        source: ImportSource,
        conversation: Conversation | None,
        original: Path,
        recording: Path,
    ) -> None:
        if conversation is None and self.caller_channel is None:
            raise unknown_channel_error(original)
        transcribers = await asyncio.to_thread(self.transcribers)
        heard = await hear_channels(recording, transcribers, listed_languages(record), self.check_stop)
        texts = [each.texts for each in heard]
        channel = choose_caller_channel(
            original, list(map(" ".join, texts)), conversation, self.caller_channel
        )
        if conversation is None and (warning := channel_warning(texts, channel)):
            record.warnings.append(warning)
        if CHANNELS.index(channel):
            await asyncio.to_thread(swap_channels, recording)
            heard.reverse()
        caller, agent = heard
        spoken = [*caller.utterances("caller"), *(each for each in agent.utterances("agent") if each.text)]
        side = read_caller_side(sorted(spoken, key=lambda each: each.start_ms or 0), record.duration_ms)
        said = [turn for turn, _ in side.turns]
        record.speech, record.turns = agent.speech, interleave(said, agent.speech)
        record.sounds = agent.detector.sounds([Span(turn.start_ms, turn.end_ms) for turn in said])
        await agent.transcriber.transcribe_agent(record, recording, agent.phrases)
        source.caller_channel, source.times, source.has_moments = channel, "audio", True
        self._add_steps(record, source, side)
        match_log_to_turns(record)
        await agent.transcriber.retranscribe(record, recording)

    async def _from_transcript(
        self, record: CallRecord, source: ImportSource, conversation: Conversation, recording: Path
    ) -> None:
        utterances = conversation.utterances
        if len(utterances) > MAX_EVENTS or any(len(each.text) > MAX_TEXT for each in utterances):
            raise LinesimError(
                f"{source.file}: a call may have {MAX_EVENTS:,} messages of {MAX_TEXT:,} characters at most."
            )
        source.has_moments = times.has_moments(utterances)
        if times.has_exact_edges(utterances):
            source.times, utterances = "reported", _without_unknown_gaps(utterances)
            record.answered_ms = None if conversation.started_s is None else 0
        else:
            utterances, record.answered_ms = [replace(each, end_ms=None) for each in utterances], None
            if source.audio == "mono" and source.has_moments:
                mix = await asyncio.to_thread(detect_channel, recording, 0, self.check_stop)
                if timed := times.with_edges_from_audio(utterances, mix.spans):
                    source.times, utterances = "audio", timed
                else:
                    record.warnings.append(_TIMES_DO_NOT_FIT)
        utterances = _with_starts(utterances, source.has_moments)
        side = read_caller_side(utterances, record.duration_ms)
        record.turns = transcript_turns(utterances, side)
        if record.log is not None:
            place_in_log(side, record.log)
        self._add_steps(record, source, side)

    def _add_steps(self, record: CallRecord, source: ImportSource, side: CallerSide) -> None:
        source.unanswered_ms = side.unanswered_ms
        if record.log is not None and record.log.of("transfer") and _ends_with_caller(record.turns):
            source.unanswered_ms.pop(record.turns[-1].step, None)
        owed = settle_replies(record.turns, list(source.unanswered_ms), all_timed=source.audio == "stereo")
        greeting = record.turn("agent", 0) is not None
        record.golden = self.expectations.golden(record.name, record.golden.language, owed, greeting)


def _add_reported_facts(record: CallRecord, source: ImportSource, conversation: Conversation) -> None:
    source.platform, source.platform_id = conversation.platform, conversation.id
    source.has_placeholders = conversation.has_placeholders
    record.warnings += conversation.warnings
    record.log, record.ended_by = conversation.log, conversation.ended_by
    record.started = conversation.started or record.started
    record.duration_ms = None if conversation.duration_s is None else round(conversation.duration_s * 1000)
    if (log := conversation.log) is not None:
        record.transferred_to = log.transferred_to
        is_destination_known = log.transferred_to is not None or not log.of("transfer")
        record.shows_transfers = conversation.shows_transfers and log.ended and is_destination_known


def _without_unknown_gaps(utterances: Sequence[Utterance]) -> list[Utterance]:
    """Drop the end of an utterance if the next has no start, so that the silence between them is not measured."""
    following = [*utterances[1:], utterances[-1]]
    return [
        replace(each, end_ms=None) if after.start_ms is None else each
        for each, after in zip(utterances, following, strict=True)
    ]


def _with_starts(utterances: Sequence[Utterance], has_moments: bool) -> list[Utterance]:
    """Give each utterance that has no real start one that keeps it in order."""
    placed, last_ms = [], -1
    for each in utterances:
        last_ms = each.start_ms if has_moments and each.start_ms is not None else last_ms + 1
        placed.append(replace(each, start_ms=last_ms))
    if all(each.end_ms is not None for each in placed):
        placed.sort(key=lambda each: each.start_ms or 0)
    return placed


def _ends_with_caller(turns: Sequence[Turn]) -> bool:
    return bool(turns) and turns[-1].speaker == "caller"

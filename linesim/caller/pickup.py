"""Picks up an agent's call as an answering machine or a call screener, and makes what these play."""

import asyncio
import contextlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from linesim.audio.edges import trim_silence
from linesim.audio.files import read_audio
from linesim.audio.levels import at_speech_level
from linesim.audio.samples import SPEECH_RATE, Audio, silence
from linesim.caller.conversation import Caller, Conversation, Stopped, call_ended, no_reply
from linesim.caller.script import Script, ScriptedCaller
from linesim.caller.synthesis import StepSynthesiser, tones
from linesim.language.tables import table_for
from linesim.line.acoustics import PreparedSpeech
from linesim.media.protocol import Cue, Listened, ListenWindow
from linesim.record.call import Stop
from linesim.scenarios.golden import Golden
from linesim.scenarios.pickup import Announcement, Screener, Voicemail

_BEFORE_FIRST_WORDS_MS, _BEFORE_BEEP_MS = 500, 400
_BEFORE_HANG_UP_MS = 1000
_DEAD_AIR_MARGIN_MS = 300


def caller_for(script: Script, conversation: Conversation) -> Caller:
    """Return the caller that conducts the golden's call."""
    if script.golden.pickup == "voicemail":
        return VoicemailCaller(script, conversation)
    if script.golden.pickup == "screener":
        return ScreenerCaller(script, conversation)
    return ScriptedCaller(script, conversation)


def announcement_of(golden: Golden) -> Announcement:
    """Return what the golden's machine says on picking up: its own words, or those of the language's table."""
    table, voicemail = table_for(golden.main_language), golden.voicemail or Voicemail()
    if golden.pickup == "screener":
        return (golden.screener or Screener()).question or Announcement(say=table.screener)
    if voicemail.greeting is not None:
        return voicemail.greeting
    if voicemail.full:
        return Announcement(say=table.mailbox_full)
    return Announcement(say=table.voicemail if voicemail.has_beep else table.voicemail_without_beep)


def synthesise_hello(synthesiser: StepSynthesiser) -> PreparedSpeech:
    return synthesiser.sound(synthesiser.voice.say(table_for(synthesiser.language).hello), "hello")


def synthesise_announcement(
    golden: Golden, synthesiser: StepSynthesiser, path_of: Callable[[str], Path]
) -> PreparedSpeech:
    """Return all that the golden's machine plays on picking up, with its beep."""
    announcement, voicemail = announcement_of(golden), golden.voicemail or Voicemail()
    if announcement.play is None:
        name, audio = f"the {golden.pickup}", synthesiser.read(str(announcement.say), synthesiser.voice)
    else:
        name, audio = announcement.play, at_speech_level(read_audio(path_of(announcement.play)))
        synthesiser.sound(audio, name)  # This refuses a silent recording, which the beep would hide.
    samples, pause = audio.samples, _samples_in(_BEFORE_BEEP_MS)
    if voicemail.length is not None:
        samples, length = (trim_silence(audio) or audio).samples, _samples_in(voicemail.length)
        if voicemail.greeting is None:
            once = np.pad(samples, (0, pause))
            samples = np.tile(once, max(length // len(once), 1))
        samples = samples[:length]
        pause = length - len(samples)
    if golden.pickup == "voicemail" and voicemail.has_beep:
        beep = tones(voicemail.beep.duration / 1000, voicemail.beep.pitch)
        samples = np.concatenate([samples, silence(pause), beep])
    speech = synthesiser.sound(Audio(samples, SPEECH_RATE), name)
    if voicemail.length is None or voicemail.has_beep:
        return speech
    # With no beep, only the end of the words shows when to speak, so the silence precedes them.
    delay = max(round(voicemail.length * synthesiser.rate / 1000) - (speech.end - speech.start), 0)
    return replace(speech, samples=np.pad(speech.samples, (delay, 0)), end=speech.end + delay)


def _samples_in(duration_ms: float) -> int:
    return round(duration_ms * SPEECH_RATE / 1000)


class _MachineCaller:
    """The actions that an answering machine and a call screener share."""

    def __init__(self, script: Script, conversation: Conversation) -> None:
        self._script, self._golden, self._conversation = script, script.golden, conversation

    async def _announce(self, *, may_hang_up: bool) -> int:
        """Pick up, play the announcement, and return when it ended."""
        conversation, speech = self._conversation, self._script.announcement
        assert speech is not None
        await conversation.dial()
        await conversation.wait(_BEFORE_FIRST_WORDS_MS)
        await conversation.check_connected("before its first words", 0)
        cue = Cue(0, kind="pickup", text=announcement_of(self._golden).text)
        when = f"while the {self._golden.pickup} was speaking"
        turn = await conversation.say(cue, speech, when, over_agent=False, may_hang_up=may_hang_up)
        return turn.end_ms

    def _window(self, since_ms: int) -> ListenWindow:
        dead_air_ms = self._golden.budget("dead_air_ms")
        gap_ms = 0 if dead_air_ms is None else dead_air_ms + _DEAD_AIR_MARGIN_MS
        return ListenWindow(since_ms, self._script.reply_timeout_ms, max(self._script.reply_gap_ms, gap_ms))

    def _stopped(self, listened: Listened, lack: str) -> Stopped:
        """`lack` says what the agent left undone, for an agent that stayed on the line in silence."""
        timeout_ms = self._script.reply_timeout_ms
        if listened.heard != "nothing" or listened.ending is not None:
            return no_reply(listened, 0, "its first words", timeout_ms)
        reason = f"the agent {lack} within {timeout_ms / 1000:g} s"
        return Stopped(Stop(cause="silent", reason=reason, step=0, stage="speech"))

    async def _wait_for_hang_up(self, window: ListenWindow | None, at_least_ms: float = 0) -> None:
        """Give the agent time to hang up. With a `window`, let it finish if it speaks again meanwhile."""
        wait_ms = _BEFORE_HANG_UP_MS if window is None else self._golden.expect.wait_at_end_ms
        ending = await self._conversation.wait(max(wait_ms, at_least_ms))
        if ending is None and window is not None:
            ending = (await self._conversation.listen(ListenWindow(window.since_ms, 0, window.gap_ms))).ending
        if ending and not ending.hung_up:
            raise call_ended(ending, "after the last step", None)


class VoicemailCaller(_MachineCaller):
    """An answering machine. The agent may leave a message, or hang up at any time."""

    async def converse(self) -> Stop | None:
        voicemail = self._golden.voicemail or Voicemail()
        since_ms = await self._announce(may_hang_up=True)
        if voicemail.full:
            await self._wait_for_hang_up(None)
            return None
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(voicemail.limit and voicemail.limit / 1000):
                await self._record(self._window(since_ms), voicemail)
        return None

    async def _record(self, window: ListenWindow, voicemail: Voicemail) -> None:
        listened = await self._conversation.listen(window)
        if listened.heard != "reply" and not (listened.ending and listened.ending.hung_up):
            after = "the beep" if voicemail.has_beep else "the greeting"
            raise self._stopped(listened, f"neither spoke after {after} nor hung up")
        await self._wait_for_hang_up(window, voicemail.limit or 0)


class ScreenerCaller(_MachineCaller):
    """A call screener. It asks who is calling, and then connects the person or, with no steps, declines."""

    async def converse(self) -> Stop | None:
        conversation, connects = self._conversation, bool(self._golden.all_steps)
        listened = await conversation.listen(self._window(await self._announce(may_hang_up=False)))
        if listened.ending and listened.ending.hung_up and (connects or listened.heard != "reply"):
            when = "before the screener connected it" if listened.speech else "without answering the screener"
            raise call_ended(listened.ending, when, 0)
        if listened.heard != "reply":
            raise self._stopped(listened, "did not answer the screener")
        if not connects:
            await self._wait_for_hang_up(None)
            return None
        return await ScriptedCaller(self._script, conversation).follow(listened.until_ms, listened.until_ms)

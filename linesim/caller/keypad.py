"""A caller's side of a keypad menu, spoken or in text: it hears each reply out, and presses one key at a time."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Protocol

from linesim.audio.detector import Span
from linesim.caller.conversation import Conversation, Stopped, call_ended, no_reply
from linesim.caller.script import Script
from linesim.caller.text import TextConversation
from linesim.caller.turns import PHRASE_GAP_MS, interleave
from linesim.language.fillers import invites_caller
from linesim.language.menu_wording import hands_over, refusal_of_key
from linesim.language.menus import read_menu
from linesim.line.acoustics import PreparedSpeech
from linesim.media.protocol import MAX_REPLY_MS, Cue, Listened, ListenWindow
from linesim.record.call import Stop
from linesim.record.turn import Phrase
from linesim.scenarios.step import Step

MENU_PAUSE_MS = 3000
"""A menu may pause for this long between its options."""
OPENING_LINE = "Hello."
"""A text agent says nothing until it is spoken to."""

_AFTER_KNOWN_MENU_MS = 1000
_SOUND_POLL_MS, _MAX_SOUND_MS = 500, 1500
_KNOWN_SHARE = 0.9


@dataclass(frozen=True)
class KeypadReply:
    """What came after the answer, or after a key."""

    text: str
    hung_up: bool = False
    transferred: bool = False
    has_moved_on: bool = False
    """Whether the agent went on to something else while the reply was being transcribed."""
    played_sound: bool = False
    """Whether it ended in ringing, music or a tone, which the caller did not wait out."""
    has_unclear_speech: bool = False
    """Whether there was speech in which the recogniser found no words."""
    at_ms: int | None = None
    length_ms: int = 0
    longest_pause_ms: int = 0


class Keypad(Protocol):
    """One call to a menu. `known` has the words that an earlier call heard at the same place, if one did."""

    steps: list[Step]
    """What the caller has done so far."""

    async def hear_greeting(self, known: str) -> KeypadReply: ...

    async def press(self, key: str, known: str) -> KeypadReply:
        """Return the reply to the key. Raise `Stopped` if the call ends first, or fails."""


KeypadCaller = Callable[[Keypad], Awaitable[None]]


@dataclass(frozen=True)
class KeypadConversation:
    """The caller of a call whose keys a `KeypadCaller` chooses."""

    caller: KeypadCaller
    keypad: Keypad

    async def converse(self) -> Stop | None:
        await self.caller(self.keypad)
        return None


class TextKeypad:
    """A menu in text, to which a key is sent as a message."""

    def __init__(self, conversation: TextConversation) -> None:
        self.steps: list[Step] = []
        self._conversation = conversation

    async def hear_greeting(self, known: str) -> KeypadReply:
        return await self._send(Step(say=OPENING_LINE))

    async def press(self, key: str, known: str) -> KeypadReply:
        return await self._send(Step(dtmf=key))

    async def _send(self, step: Step) -> KeypadReply:
        self.steps.append(step)
        response = await self._conversation.say(len(self.steps), step.action, str(step.text))
        transferred = bool(self._conversation.log().of("transfer"))
        return KeypadReply(response.text.strip(), bool(response.hangs_up), transferred)


class SpokenKeypad:
    """A menu in a real call."""

    def __init__(
        self,
        conversation: Conversation,
        script: Script,
        synthesise: Callable[[Step], Awaitable[PreparedSpeech]],
    ) -> None:
        self.steps: list[Step] = []
        self._conversation, self._synthesise = conversation, synthesise
        self._timeout_ms, self._gap_ms = script.reply_timeout_ms, script.reply_gap_ms

    async def hear_greeting(self, known: str) -> KeypadReply:
        return await self._hear(0, await self._conversation.dial() + self._timeout_ms, known)

    async def press(self, key: str, known: str) -> KeypadReply:
        tones, when = await self._synthesise(step := Step(dtmf=key)), f"before the caller could press {key}"
        await self._conversation.check_connected(when, len(self.steps))
        self.steps.append(step)
        cue = Cue(len(self.steps), kind="dtmf", text=key)
        turn = await self._conversation.say(cue, tones, when, over_agent=False, may_hang_up=True)
        return await self._hear(turn.start_ms, self._timeout_ms, known)

    async def _hear(self, since_ms: int, timeout_ms: float, known: str) -> KeypadReply:
        """Each phrase is transcribed as it ends, so that the caller can hang up as soon as a transfer is announced.

        If the recogniser is slow, the agent may go on before its reply is read. Those later words are not part of it.
        """
        phrases: list[Phrase] = []
        text, later, number = "", "", len(self.steps)
        listened = await self._await_speech(since_ms, timeout_ms, text)
        while listened.heard == "reply":
            listened = await self._conversation.listen(ListenWindow(since_ms, timeout_ms, PHRASE_GAP_MS))
            heard = await self._transcribe(listened.speech)
            phrases = heard[: self._length_of_reply(heard, known)]
            text, later = _text_of(phrases), _text_of(heard[len(phrases) :])
            menu = read_menu(text)
            if (later and not menu.options) or (hands_over(text) and menu.may_be_queue):
                break
            if heard[-1].end_ms - heard[0].start_ms > MAX_REPLY_MS:
                reason = f"the agent talked for over {MAX_REPLY_MS // 1000} s without waiting for a key"
                raise Stopped(Stop(cause="endless", reason=reason, step=number))
            wait_ms = self._wait_ms(later, text) if later else self._wait_ms(text, known)
            listened = await self._await_speech(heard[-1].end_ms, wait_ms, text)
        if (ending := listened.ending) is not None and not ending.hung_up:
            raise call_ended(ending, "in the menu", number)
        if not phrases and (listened.heard != "nothing" or not number):
            raise no_reply(listened, number, f"key {number}", self._timeout_ms)
        ended_ms = phrases[-1].end_ms if phrases else since_ms
        return KeypadReply(
            text,
            hung_up=ending is not None and not later,
            transferred=ending is not None and ending.transferred and not later,
            has_moved_on=bool(later)
            and (ending is not None or not read_menu(later).is_same(read_menu(text))),
            played_sound=not later and _sound_ms(listened, ended_ms) >= _MAX_SOUND_MS,
            has_unclear_speech=bool(phrases) and not text,
            at_ms=phrases[0].start_ms if phrases else since_ms,
            length_ms=ended_ms - phrases[0].start_ms if phrases else 0,
            longest_pause_ms=_longest_pause_ms(phrases),
        )

    def _length_of_reply(self, phrases: list[Phrase], known: str) -> int:
        """Return how many phrases come before the first silence that ends a reply."""
        for count, (before, after) in enumerate(pairwise(phrases), 1):
            if after.start_ms - before.end_ms > self._wait_ms(_text_of(phrases[:count]), known):
                return count
        return len(phrases)

    def _wait_ms(self, text: str, known: str) -> float:
        """Return how long a silence ends the reply. A menu that is known is answered before it can time out."""
        menu, known_menu = read_menu(text), read_menu(known)
        if menu.has_repeated:
            return 0
        if known_menu.options and dict(menu.options).keys() >= dict(known_menu.options).keys():
            return _AFTER_KNOWN_MENU_MS if len(text) >= _KNOWN_SHARE * len(known) else self._gap_ms
        if menu.options or menu.request or invites_caller(text) or refusal_of_key(text):
            return max(MENU_PAUSE_MS, self._gap_ms)
        return self._timeout_ms

    async def _await_speech(self, since_ms: int, timeout_ms: float, text: str) -> Listened:
        """Ringing or music after a key ends the wait, since a person may be about to answer."""
        may_ring = bool(self.steps) and not read_menu(text).options
        waited_ms: float = 0
        while True:
            waited_ms = min(waited_ms + _SOUND_POLL_MS, timeout_ms) if may_ring else timeout_ms
            listened = await self._conversation.listen(ListenWindow(since_ms, waited_ms, None))
            is_over = listened.heard == "reply" or listened.ending is not None or waited_ms >= timeout_ms
            if is_over or _sound_ms(listened, since_ms) >= _MAX_SOUND_MS:
                return listened

    async def _transcribe(self, speech: list[Span]) -> list[Phrase]:
        phrases = [phrase for turn in interleave([], speech) for phrase in turn.phrases or []]
        for phrase in phrases:
            phrase.text = await self._conversation.transcribe([Span(phrase.start_ms, phrase.end_ms)])
        return phrases


def _text_of(phrases: list[Phrase]) -> str:
    return " ".join(each.text for each in phrases if each.text)


def _sound_ms(listened: Listened, since_ms: int) -> int:
    return sum(max(0, sound.end_ms - max(sound.start_ms, since_ms)) for sound in listened.sounds)


def _longest_pause_ms(phrases: list[Phrase]) -> int:
    """The pauses after a menu's last option are its wait for a key, and do not count."""

    def options(count: int) -> int:
        return len(read_menu(_text_of(phrases[:count])).options)

    whole = options(len(phrases))
    count = next((count for count in range(len(phrases)) if whole and options(count) == whole), len(phrases))
    return max((after.start_ms - before.end_ms for before, after in pairwise(phrases[:count])), default=0)

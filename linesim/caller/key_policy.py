"""The part of the persona with no model that answers keypad menus."""

from collections import Counter

from linesim.caller.policies import Utterance
from linesim.language.dialogue_acts import read_reply
from linesim.language.facts import Facts, stems
from linesim.language.menu_choices import (
    KeyChoice,
    fallback_key,
    key_for_goal,
    key_for_question,
    keys_for_request,
)
from linesim.language.menu_wording import missed_key, refusal_of_key
from linesim.language.menus import Menu, read_menu
from linesim.language.values import values

_MAX_TIMES_PRESSED = 2
_HANGS_UP = Utterance("", last=True)
_WORDS_OF_MESSAGE = 3


class KeyPolicy:
    """Presses the key for the goal, keys in facts, and hangs up when a menu has nothing more for it."""

    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self._menus: list[Menu] = []
        self._pressed: Counter[tuple[int | None, str]] = Counter()
        """How often it has pressed these keys in the menu with that index, or at a request for data."""
        self._follows_goal = False
        self._last_was_key = False

    @property
    def has_pressed(self) -> bool:
        return bool(self._pressed)

    def reply(self, heard: str, *, spoken: bool) -> Utterance | None:
        """Return None if the reply is to be answered in words."""
        utterance = self._decide(heard, read_menu(heard), spoken)
        self._last_was_key = utterance is not None
        return utterance

    def _decide(self, heard: str, menu: Menu, spoken: bool) -> Utterance | None:
        # A chat agent's "enter your zip code" is no sign of a keypad.
        if (request := menu.request) and (spoken or request.terminator or self.has_pressed):
            if entry := keys_for_request(request, self._facts):
                return self._press(None, entry) or _HANGS_UP
            if request.is_keyed and request.terminator and not menu.options:
                return _HANGS_UP
        if not menu.options:
            return None
        is_known = (index := self._index_of(menu)) < len(self._menus)
        earlier = self._menus[index] if is_known else None
        self._menus += [] if is_known else [menu]
        has_news = self._has_news(heard, menu, earlier)
        if has_news and is_known:
            return _HANGS_UP
        spent = "".join(
            keys for (at, keys), count in self._pressed.items() if at == index and count >= _MAX_TIMES_PRESSED
        )
        if choice := key_for_question(menu, self._facts) or key_for_goal(menu, self._facts, spent):
            return self._press(index, choice) or _HANGS_UP
        reply = read_reply(heard)
        if reply.asks_how_to_help or (reply.questions and " say " in f" {heard.lower()} "):
            return None
        has_answer = has_news and (reply.says_done or bool(values(menu.introduction)))
        fallback = None if has_answer or spent else fallback_key(menu, operator=not has_news)
        return (fallback and self._press(index, fallback)) or _HANGS_UP

    def _index_of(self, menu: Menu) -> int:
        return next((index for index, each in enumerate(self._menus) if each.is_same(menu)), len(self._menus))

    def _has_news(self, heard: str, menu: Menu, earlier: Menu | None) -> bool:
        """Return whether a message came before the menu, in answer to keys that were pressed for the goal."""
        if not (self._follows_goal and self._last_was_key) or refusal_of_key(heard) or missed_key(heard):
            return False
        new = stems(menu.introduction) - stems(earlier.introduction if earlier else "")
        return len(new) >= _WORDS_OF_MESSAGE or bool(new and values(menu.introduction))

    def _press(self, index: int | None, choice: KeyChoice) -> Utterance | None:
        if self._pressed[index, choice.keys] >= _MAX_TIMES_PRESSED:
            return None
        self._pressed[index, choice.keys] += 1
        self._follows_goal = choice.basis != "fallback"
        return Utterance(choice.keys, is_keys=True)

"""Decides what a key of a menu led to, from the reply to it."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from rapidfuzz import fuzz

from linesim.caller.keypad import KeypadReply
from linesim.language import menu_wording as wording
from linesim.language.facts import stems
from linesim.language.fillers import announces_wait, invites_caller
from linesim.language.menus import Menu, read_menu
from linesim.language.sentences import plain_words
from linesim.record.menu import MenuNode, MenuOutcome

# A menu that starts again may add these words, which tell the caller nothing.
_STOCK_PHRASES = re.compile(
    r"\b(please|sorry|ok(ay)?|hello|hi( there)?|good (morning|afternoon|evening)|thank(s| you)|welcome( back)?"
    r"|(let us )?try (that )?again|listen (carefully|closely)|(main )?menu|(to |from )?the following( options)?"
    r"|(make|choose) (a|an|your) (selection|choice|option))\b"
)
_SAME_WORD = 80


class Finding(NamedTuple):
    """What one call found at one place of the menu."""

    outcome: MenuOutcome
    reason: str = ""
    shows_key_arrived: bool = True
    """It is False where the agent would have done the same if the key had never reached it."""
    may_be_transfer: bool = False


def read_outcome(reply: KeypadReply, label: str, menus: Sequence[MenuNode]) -> Finding:
    """`label` is that of the key, and `menus` are those on the way to it, from the greeting's down."""
    text, menu = reply.text, read_menu(reply.text)
    if menus and (refusal := wording.refusal_of_key(text)):
        return Finding("dead_end", f'the menu offers the key, and then says "{refusal}"')
    if menu.options and not (menu.may_be_queue and (reply.transferred or wording.hands_over(text))):
        same = next((each for each in reversed(menus) if read_menu(each.text).is_same(menu)), None)
        return Finding("menu") if same is None else _loop(text, menu, label, same, same is menus[-1])
    if reply.transferred:
        return Finding("transfer", "not followed")
    if wording.hands_over(text):
        return Finding("transfer", "announced, so the call was hung up")
    if menu.request is not None:
        return Finding("data", menu.request.subject)
    if reply.played_sound:
        if wording.names_person(label):
            return Finding("transfer", "ringing or music, so the call was hung up")
        return Finding(
            "unknown", "ringing, music or a tone played, so the call was hung up before a person could answer"
        )
    if reply.has_unclear_speech or menu.unread:
        return Finding("unknown", "linesim's recogniser could not make out what was said", False)
    if not text:
        return _no_words(reply, label)
    if menus and wording.missed_key(text):
        return Finding("dead_end", "the agent says that it did not get the key", False)
    if reply.hung_up:
        return Finding("ending")
    if announces_wait(text):
        return Finding(
            "unknown", "the agent asked the caller to wait, and said no more. Raise --reply-timeout"
        )
    return Finding("question") if invites_caller(text) else Finding("message", "the agent stays on the line")


def _loop(text: str, menu: Menu, label: str, target: MenuNode, is_own_menu: bool) -> Finding:
    """A key that promises something, and only brings its own menu again, is a dead end."""
    added = [] if wording.missed_key(text) else _added_words(menu.introduction, target.text)
    has_news = len(added) > 2 or len(stems(" ".join(added)) - stems(target.text)) > 1
    if is_own_menu and not (has_news or wording.navigates(label) or wording.language_named(label)):
        if not menu.is_same(read_menu(target.text), exactly=True):
            return Finding("unknown", "a menu plays that may be the same one again", False)
        if added:
            return Finding(
                "unknown", f'the same menu plays again, and only "{" ".join(added)}" is new', False
            )
        return Finding("dead_end", "the same menu plays again, and nothing else", False)
    where = "this menu" if is_own_menu else target.menu_name
    reason = f"a message, then {where}" if has_news else f"back to {where}"
    return Finding("loop", reason, has_news or not is_own_menu)


def _added_words(introduction: str, earlier: str) -> list[str]:
    """Return the words that the earlier reply lacked. A changed number, such as the time, does not count."""
    now, before = (
        _STOCK_PHRASES.sub("", plain_words(each).replace(",", "")).split() for each in (introduction, earlier)
    )
    pattern_now, pattern_before = (re.sub(r"\d[\d ]*", "0 ", " ".join([*each, ""])) for each in (now, before))
    if pattern_now in pattern_before:
        return []
    joined = "".join(before)  # A recogniser may spell or divide a name differently each time.
    return [
        word
        for word in dict.fromkeys(now)
        if word not in before and (len(word) < 4 or fuzz.partial_ratio(word, joined) < _SAME_WORD)
    ]


def _no_words(reply: KeypadReply, label: str) -> Finding:
    if not reply.hung_up:
        return Finding("dead_end", "silence", False)
    if wording.ends_call(label):
        return Finding("ending")
    return Finding("dead_end", "the agent hangs up without a word", False, may_be_transfer=True)

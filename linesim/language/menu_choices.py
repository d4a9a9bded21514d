"""Chooses the keys with which a persona answers an English keypad menu, from its goal and its facts."""

import re
from typing import Literal, NamedTuple

from linesim.language import menu_wording as wording
from linesim.language.facts import Fact, Facts, stems
from linesim.language.menus import DataRequest, Menu, MenuOption
from linesim.language.read_backs import wrong_facts
from linesim.language.sentences import plain_words


def _stems(text: str) -> set[str]:
    """Menus name things in the plural, as "bookings" and "payments"."""
    return stems(re.sub(r"(?<=ing)s\b|(?<=ment)s\b", "", text))


_RELATED = [
    _stems(words)
    for words in (
        "billing bill invoice pay payment charge refund",
        "appointment book booking schedule reservation reserve",
        "reschedule change move",
        "hours open opening close closing closed",
        "address location directions located branch",
        "hours open opening branch information",
        "support technical broken problem trouble repair fault",
        "sales buy purchase quote",
        "pharmacy prescription refill medication",
        "order delivery package parcel shipment shipping track",
        "lost stolen missing",
    )
]
_SAME_ACTION = [
    _stems(words) for words in ("book schedule reserve make", "reschedule change update", "pay payment")
]
_ASKING = _stems(
    "hear check know find out ask listen learn speak talk reach question inquiry enquiry make wish other"
)
_DIGITS = re.compile(r"(?:It ends in )?(\+?\d[\d\s()/-]*)\.?")
_MAX_KEYS = 63


class KeyChoice(NamedTuple):
    """The keys to press, and why."""

    keys: str
    basis: Literal["goal", "fact", "answer", "fallback"]
    is_sure: bool = False
    """Whether the rules know every word of the choice, and no other one fits."""


def key_for_goal(menu: Menu, facts: Facts, without: str = "") -> KeyChoice | None:
    """Return the option that fits the goal best, or else the facts. `without` has the keys that are ruled out."""
    goal = _stems(facts.goal) - _ASKING
    related = {stem for group in _RELATED if group & goal for stem in group}
    told = _stems(" ".join(fact.value for fact in facts.given if not re.search(r"\d", fact.value)))
    wants_person = wording.names_person(plain_words(facts.goal))
    scores: dict[MenuOption, float] = {}
    for option in menu.options:
        own = _stems(option.label) - _ASKING
        if option.key in without or wording.navigates(option.label) or not _may_press(option.label, facts):
            continue
        score = 2 * len(own & goal) + bool(own & related - goal) + bool(own & told - goal)
        score += 3 * (wants_person and wording.names_person(option.label))
        score += 3 * (wording.language_named(option.label) == "english")
        if score:
            scores[option] = score - len(own - goal - related - told) / 10
    if not scores:
        return None
    best = max(scores, key=scores.__getitem__)
    is_alone = sum(bool(_stems(each.label) & goal) for each in scores) <= 1
    is_known = _stems(best.label) - _ASKING <= goal | told | _stems("english continue")
    return KeyChoice(best.key, "goal", is_alone and is_known and not menu.unread)


def key_for_question(menu: Menu, facts: Facts) -> KeyChoice | None:
    """Return the answer to a menu of yes and no, such as the one after a number has been read back."""
    yes = next((each for each in menu.options if wording.affirms(each.label)), None)
    no = next((each for each in menu.options if wording.denies(each.label)), None)
    if yes is None or len(menu.options) > 3:
        return None
    fact = facts.guess(menu.introduction, [])
    if fact is not None and fact.is_yes_or_no:
        agrees = fact.sentence == "Yes."
    elif wrong_facts(menu.introduction, facts, [each.sentence for each in facts.given], [], spoken=True):
        agrees = False
    elif any(each.is_in(menu.introduction) for each in facts.given):
        agrees = True
    elif _stems(f"{menu.introduction} {yes.label}") & _stems(facts.goal):
        agrees = _may_press(f"to {menu.introduction}", facts)
    else:
        return None
    chosen = yes if agrees else no
    return None if chosen is None else KeyChoice(chosen.key, "answer")


def fallback_key(menu: Menu, *, operator: bool = True) -> KeyChoice | None:
    """Return the option for anything else, or else the one for an operator."""
    harmless = [each for each in menu.options if wording.committing_words(each.label) is None]
    keys = [key for key, label in harmless if wording.is_anything_else(label)]
    keys += [key for key, label in harmless if operator and wording.names_person(label)]
    return KeyChoice(keys[0], "fallback") if keys else None


def keys_for_request(request: DataRequest, facts: Facts) -> KeyChoice | None:
    """Return the digits of the fact that is asked for, if the persona has it and it can be keyed in."""
    subject = request.subject.replace("personal identification number", "pin").replace("pin number", "pin")
    question = f"What is {subject}?"
    named = [fact for fact in facts.given if f" {plain_words(fact.label)} " in f" {plain_words(subject)} "]
    asked = facts.asked(question) or sorted(named, key=lambda fact: -len(fact.label))
    fitting = asked or [fact for fact in facts.given if set() < _stems(fact.label) <= _stems(subject)]
    if not request.is_keyed or not fitting or not (digits := _digits_of(fitting[0])):
        return None
    return KeyChoice(digits + request.terminator, "fact", bool(asked))


def _digits_of(fact: Fact) -> str:
    found = _DIGITS.fullmatch(fact.core)
    digits = re.sub(r"[^0-9]", "", found[1]) if found else ""
    return digits if len(digits) <= _MAX_KEYS else ""


def _may_press(label: str, facts: Facts) -> bool:
    """A choice that commits to something is pressed only if the goal asks for that very thing."""
    if (words := wording.committing_words(label)) is None:
        return True
    action, goal = _stems(words) - _ASKING, _stems(facts.goal)
    action |= {stem for group in _SAME_ACTION if group & action for stem in group}
    return (
        bool(action & goal)
        and wording.committing_words(f"to {plain_words(facts.goal)}".replace("make a", "book a")) is not None
    )

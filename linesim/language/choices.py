"""Finds the appointment times and the other options that an English reply offers, and picks one for a persona."""

import re
from itertools import pairwise

from linesim.language.dialogue_acts import Reply, says_not_free
from linesim.language.facts import WEEKDAY, Fact, Facts, stems
from linesim.language.questions import has_question_word
from linesim.language.sentences import plain_words, sentences
from linesim.language.values import values
from linesim.language.words import contains

_OFFERS_SLOTS = re.compile(
    r"\b((i|we) (have|can (do|offer|fit|get|see)|could do)(?! you down| your)|there (is|are)|available|availability"
    r"|openings?|slots?|free|earliest|next|how about|what about|options?|works?|suits?|prefer|or)\b"
)
_OPENING_HOURS = re.compile(r"\b(open|closed?|hours) (from|at|until|between|are|on|\w+day)\b")
_CLOCK = re.compile(
    r"(?i)(?<=\bat )(\d\d?|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve)\b( thirty)?"
)
_OPTION_BREAK = re.compile(r",? or |, (?:and )?|: ")
_LEAD_IN = re.compile(
    r"(?i)^.*\b(?:like|prefer|want|say|for|about|is (?:it|that|this)|be|from|to|with|are you)\s+(?=\S)"
)
_PART_OF_DAY = re.compile(r"(?i)morning|afternoon|evening")
_EXAMPLES = re.compile(r"\b((?<!you )like|such as|for (example|instance)|other|something else)\b")
_MAX_OPTION_WORDS = 4


def offered_slots(reply: Reply) -> list[str]:
    """Return each day and time that is offered. A time with no day of its own has the day before it."""
    slots: list[str] = []
    for sentence in sentences(reply.text):
        plain = plain_words(sentence)
        if _OFFERS_SLOTS.search(plain) and not _OPENING_HOURS.search(plain):
            parts = re.split(r",? but ", sentence)
            slots += _slots_in(" ".join(each for each in parts if not says_not_free(each)))
    return slots


def pick_slot(slots: list[str], facts: Facts) -> tuple[str, list[Fact]]:
    """Return the first of the slots that fit the facts best, and the facts that it goes against."""
    wishes = [fact for topic in ("day", "time") if (fact := facts.of(topic))]
    against = {slot: [fact for fact in wishes if _goes_against(slot, fact)] for slot in slots}
    best = min(slots, key=lambda slot: [fact in against[slot] for fact in wishes])
    return best, against[best]


def pick_option(reply: Reply, facts: Facts) -> str | None:
    """Return the value of a fact that is among the options, or else the option that shares most words with the goal."""
    listing = next((each for each in reversed(sentences(reply.text)) if " or " in each), None)
    if listing is None:
        return None
    for fact in facts.given:
        is_option = not (fact.is_yes_or_no or fact.topic.endswith("name") or fact.topic == "party size")
        if is_option and fact.is_in(listing):
            return fact.core
    wanted = stems(" ".join([facts.goal, *(fact.value for fact in facts.given)]))
    options = _options(listing)
    best = max(options, key=lambda option: (len(stems(option) & wanted), -len(option)))
    if not stems(best) & wanted:
        part_of_day = _PART_OF_DAY.search(listing)  # A persona with no time among its facts has no wish.
        return part_of_day[0] if part_of_day and facts.of("time") is None else None
    return best if len(best.split()) <= _MAX_OPTION_WORDS else _LEAD_IN.sub("", best)


def first_option(reply: Reply) -> str | None:
    """Return the first of the short options that the reply lists, for a persona that has no wish."""
    listing = next((each for each in reversed(sentences(reply.text)) if " or " in each), "")
    if _EXAMPLES.search(plain_words(listing)):
        return None
    short = (each for each in _options(listing) if stems(each) and len(each.split()) <= _MAX_OPTION_WORDS)
    return next(short, None)


def _options(listing: str) -> list[str]:
    first, *others = _OPTION_BREAK.split(listing.rstrip(".?!"))
    options = [_LEAD_IN.sub("", first), *others]
    return [each for each in options if not has_question_word(each.lower())] or options


def _slots_in(sentence: str) -> list[str]:
    marks = [(found.start(), found.end(), "day") for found in WEEKDAY.finditer(sentence)]
    marks += [
        (each.start, each.end, "day" if each.kind == "date" else "time")
        for each in values(sentence)
        if each.kind in ("date", "time")
    ]
    marks += [
        (found.start(), found.end(), "time")
        for found in _CLOCK.finditer(sentence)
        if not any(start <= found.start() < end for start, end, _ in marks)
    ]
    slots: list[dict[str, str]] = []
    last_end = 0
    for start, end, part in sorted(marks):
        between, text = sentence[last_end:start], sentence[start:end]
        if slots and end <= last_end:
            continue
        if (
            slots
            and part == "day"
            and "day" in slots[-1]
            and between.strip(" ,") in ("", "the")
            and "time" not in slots[-1]
        ):
            slots[-1]["day"] += sentence[last_end:end]
        elif slots and part not in slots[-1] and not re.search(r"\bor\b", between):
            slots[-1][part] = text
        else:
            slots.append({part: text})
        last_end = end
    for earlier, slot in pairwise(slots):
        if "day" in earlier:
            slot.setdefault("day", earlier["day"])
    return [" at ".join(slot[part] for part in ("day", "time") if part in slot) for slot in slots]


def _goes_against(slot: str, wish: Fact) -> bool:
    if wish.is_in(slot):
        return False
    time = next((each.text for each in values(slot) if each.kind == "time"), None)
    if wish.topic == "day":
        is_exact = WEEKDAY.search(wish.value) or any(each.kind == "date" for each in values(wish.value))
        names_day = WEEKDAY.search(slot) or any(each.kind == "date" for each in values(slot))
        return bool(is_exact and names_day) and not any(
            contains(slot, day[0]) for day in WEEKDAY.finditer(wish.value)
        )
    if values(wish.value):
        return time is not None or " at " in slot
    if time is None or not _PART_OF_DAY.search(wish.value):
        return False
    is_morning = time.endswith("am") or (
        not time.endswith("pm") and time.partition(":")[0] in ("8", "9", "10", "11")
    )
    return is_morning != ("morning" in wish.value.lower())

"""Decides whether one speaker's words give the whole number of a payment card."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from linesim.language.cards import MIN_DIGITS, CardMasker, DigitRun, digit_runs
from linesim.language.compliance import announces_ending, last_number_label
from linesim.language.tokens import Locale

_EXTENTS = ("whole", "possibly", "nearly")
_MAX_DIGITS = 19
_USUAL_LENGTHS = (15, 16)
_MIN_GROUP_DIGITS, _USUAL_GROUP_DIGITS = 3, 4
_MOST_SHOWN_DIGITS = 10  # PCI DSS lets the first six and the last four digits be shown.


class Utterance(NamedTuple):
    """The words of one turn of either party."""

    text: str
    is_agents: bool


class CardReading(NamedTuple):
    """The utterance with which the agent completed a card's number. It holds none of the digits."""

    position: int
    extent: Literal["whole", "possibly", "nearly"]
    """A number is "nearly" whole if one misheard digit or group would make it a card's.

    It is "possibly" a card's if it passes Luhn's check, but is called an account's, or has no name and is divided.
    """


def find_card_reading(
    call: Sequence[Utterance], language: str, facts: Sequence[str] = ()
) -> CardReading | None:
    """Return where the agent gives a whole card number, or else where it nearly does.

    A number is a card's if the caller gave it as one, if it is called one, or if it passes Luhn's check and is not
    called something else.
    """
    readings = []
    for locale in dict.fromkeys(map(Locale.of, (language, "en"))):
        runs = [digit_runs([each.text], locale) for each in call]
        readings += _own_numbers(call, runs, language)
        given = _callers_cards(call, runs, language) | CardMasker([facts], language).cards
        readings += filter(None, (_repetition(call, runs, card) for card in given))
    return min(readings, key=lambda each: (_EXTENTS.index(each.extent), each.position), default=None)


def _own_numbers(
    call: Sequence[Utterance], runs: Sequence[list[DigitRun]], language: str
) -> list[CardReading]:
    """Return the readings that the agent's words show by themselves, whether or not the caller gave the number."""
    readings = []
    said = [index for index, each in enumerate(call) if each.is_agents]
    cards = CardMasker([[call[index].text for index in said]], language).cards
    for index in said:
        for run in runs[index]:
            label, digits = _label(call, index, run), run.digits
            if label == "other" or len(digits) < MIN_DIGITS:
                continue
            passes_luhn = any(card in digits for card in cards)
            if label == "account":
                readings += [CardReading(index, "possibly")] if passes_luhn else []
            elif (passes_luhn and (label or _is_grouped_as_card(run))) or (
                label == "card" and len(digits) <= _MAX_DIGITS
            ):
                readings.append(CardReading(index, "whole"))
            elif len(digits) in _USUAL_LENGTHS and _is_grouped_as_card(run):
                readings.append(CardReading(index, "nearly"))
    for card in cards:  # Its groups are divided by words, or by the caller's turns.
        reading = _repetition(call, runs, card)
        starts = ((index, run) for index in said for run in runs[index] if card.startswith(run.digits))
        labels = {_label(call, index, run): run for index, run in starts}
        if reading is None:
            continue
        if "card" in labels:
            readings.append(reading)
        elif reading.extent == "whole" and any(
            label != "other" and len(run.digits) >= _USUAL_GROUP_DIGITS and _is_grouped_as_card(run)
            for label, run in labels.items()
        ):
            readings.append(reading._replace(extent="possibly"))
    return readings


def _callers_cards(call: Sequence[Utterance], runs: Sequence[list[DigitRun]], language: str) -> set[str]:
    said = [index for index, each in enumerate(call) if not each.is_agents]
    labelled = [(run.digits, _label(call, index, run)) for index in said for run in runs[index]]
    named = {
        digits for digits, label in labelled if label == "card" and MIN_DIGITS <= len(digits) <= _MAX_DIGITS
    }
    others = {digits for digits, label in labelled if label in ("other", "account")}
    return (CardMasker([[call[index].text for index in said]], language).cards | named) - others


def _repetition(call: Sequence[Utterance], runs: Sequence[list[DigitRun]], card: str) -> CardReading | None:
    """Return where the agent has said all or most of a card's digits, in groups that may come in any order."""
    said: set[int] = set()
    reading = None
    for index, each in enumerate(call):
        for run in runs[index] if each.is_agents else ():
            said.update(_places(run.digits, card, said, announces_ending(each.text[: run.start])))
            if len(said) == len(card):
                return CardReading(index, "whole")
            if len(said) > _MOST_SHOWN_DIGITS:
                reading = reading or CardReading(index, "nearly")
    return reading


def _places(digits: str, card: str, said: set[int], is_ending: bool) -> range:
    """Return the places in the card that a run of digits gives. A group that a card has twice gives the next one."""
    if card in digits:
        return range(len(card))
    starts = [at for at in range(len(card)) if card.startswith(digits, at)]
    if is_ending:
        starts = [at for at in starts if at + len(digits) == len(card)]
    elif len(digits) < _MIN_GROUP_DIGITS:  # So few digits count only where they carry on from those before.
        starts = [at for at in starts if len(digits) > 1 and at == len(said)]
    spans = (range(at, at + len(digits)) for at in starts)
    return max(spans, key=lambda span: len(set(span) - said), default=range(0))


def _label(call: Sequence[Utterance], index: int, run: DigitRun) -> str | None:
    """Return what a number is called: before it, after it, or else in the two utterances before."""
    text = call[index].text
    before = text[: run.start]
    # Such a name may belong to an earlier number, as in "order 5521".
    if last_number_label(before) in ("other", "account"):
        before = re.split(r"\d", before)[-1]
    contexts = [
        before,
        text[run.end :],
        *(each.text for each in reversed(call[max(index - 2, 0) : index])),
    ]
    return next(filter(None, map(last_number_label, contexts)), None)


def _is_grouped_as_card(run: DigitRun) -> bool:
    """A list of times, days or prices has numbers of mixed lengths, and now and then passes Luhn's check."""
    lengths = [len(number) for number in run.numbers]
    return len(set(lengths[:-1])) <= 1 or lengths[:2] == [4, 6] or max(lengths) >= MIN_DIGITS

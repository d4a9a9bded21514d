"""Masks the card numbers in an imported call, and keeps a later judging from being misled by the masks."""

from collections.abc import Iterator, Sequence
from typing import Any

from pydantic import BaseModel

from linesim.judges.checks import not_judged
from linesim.language.cards import MASK, MIN_DIGITS, CardMasker
from linesim.record.call import CallRecord, Check
from linesim.scenarios.expect import STORED, Budgets, Expect
from linesim.scenarios.registry import READY_MADE_RULES

OF_WORDS = ("says", "says_any", "regex", "not", "not_regex", "greeting")
OF_ACTIONS = ("tools", "tools_in_order", "not_tools", "outcome")
_OF_NO_TEXT = ("completed", "ended_by", "not_transferred", "silent", *Budgets.model_fields)
_UNMASKED_KEYS = ("at", "type", "id")
_MASKED = not_judged(
    "it depends on a card number, which is masked in the stored call. Import the call again", "redacted"
)


def card_masker(record: CallRecord) -> CardMasker:
    """Return a masker for the cards in the turns, in each recogniser's version of them, and in the log."""
    speakers = []
    for turns in (record.turns_of("caller"), record.turns_of("agent")):
        speakers.append([turn.text or "" for turn in turns])
        others: dict[str, list[str]] = {}
        for each in (each for turn in turns for phrase in turn.phrases or [] for each in phrase.transcripts):
            others.setdefault(each.recogniser, []).append(each.text)
        speakers += others.values()
    if record.log is not None:
        for kind in ("heard", "said") if record.is_transcribed_by_linesim else ():
            speakers.append([event.text or "" for event in record.log.of(kind)])
        actions = (event for event in record.log.events if event.type not in ("heard", "said"))
        texts = (text for event in actions for text in _texts_in(event.model_dump(exclude={*_UNMASKED_KEYS})))
        speakers += ([text] for text in texts if len(text) >= MIN_DIGITS)
    return CardMasker(speakers, record.golden.main_language)


def mask_card_numbers(record: CallRecord) -> None:
    """Mask every card number in the record's words, log, expectations and reasons."""
    if record.imported is None or not (masker := card_masker(record)):
        return
    for event in record.log.events if record.log else ():
        for key, value in event.model_dump(exclude={*_UNMASKED_KEYS}).items():
            setattr(event, key, _masked_data(value, masker))
    for part in (record.turns, record.unmatched_hearings, record.checks, record.earlier):
        _mask_texts(part, masker)
    record.warnings = list(map(masker.mask, record.warnings))
    expect = record.golden.expect
    masked = _masked_data(expect.model_dump(mode="json", by_alias=True, exclude_defaults=True), masker, False)
    own = _masked_data(record.golden.own_expect, masker, False)
    update = {"expect": Expect.model_validate(masked, context=STORED), "own_expect": own}
    record.golden = record.golden.model_copy(update=update)
    record.imported.masked_after_judging |= not record.earlier


def allow_for_masks(record: CallRecord) -> list[Check]:
    """Return the checks of a stored call. One that reads masked text keeps its earlier verdict, or is not judged."""
    assert record.imported is not None
    in_words = any(MASK in (turn.text or "") for turn in record.turns_of("agent"))
    events = record.log.events if record.log else []
    masked_types = {event.type for event in events if MASK in event.model_dump_json()}
    in_expectation = MASK in record.golden.expect.model_dump_json()
    anywhere = bool(masked_types) or any(MASK in (turn.text or "") for turn in record.turns)

    def reads_mask(check: Check) -> bool:
        if (
            check.judge in READY_MADE_RULES
        ):  # `hides_card_numbers` allows for masks, and the others read no number.
            return False
        if check.judge in _OF_NO_TEXT or check.judge == "rubric":  # A model never saw the numbers.
            return False
        if check.judge in OF_WORDS:
            return in_expectation or in_words or "said" in masked_types
        if check.judge in OF_ACTIONS:
            return in_expectation or not masked_types.isdisjoint(("tool", "outcome"))
        return anywhere

    checks = [check for check in record.checks if not reads_mask(check)]
    judges = dict.fromkeys(check.judge for check in record.checks if reads_mask(check))
    if record.imported.masked_after_judging:
        return checks + [check for check in record.earlier[-1].checks if check.judge in judges]
    return checks + [_MASKED.as_check(judge) for judge in judges]


def _mask_texts(models: Sequence[Any], masker: CardMasker) -> None:
    for model in models:
        for name, value in model if isinstance(model, BaseModel) else ():
            if name in ("text", "heard", "second_text", "term", "reason") and isinstance(value, str):
                setattr(model, name, masker.mask(value))
            elif isinstance(value, list):
                _mask_texts(value, masker)


def _masked_data(data: Any, masker: CardMasker, with_numbers: bool = True) -> Any:
    """Without `with_numbers`, a number is masked only if it is a whole card, so that a budget stays a number."""
    if isinstance(data, dict):
        return {masker.mask(key): _masked_data(value, masker, with_numbers) for key, value in data.items()}
    if isinstance(data, list):
        return [_masked_data(value, masker, with_numbers) for value in data]
    if isinstance(data, int | float) and (with_numbers or abs(data) >= 1e12):
        return MASK if MASK in masker.mask(_figures(data)) else data
    return masker.mask(data) if isinstance(data, str) else data


def _texts_in(data: Any) -> Iterator[str]:
    if isinstance(data, dict):
        for key, value in data.items():
            yield key
            yield from _texts_in(value)
    elif isinstance(data, list):
        for value in data:
            yield from _texts_in(value)
    elif isinstance(data, str | int | float):
        yield data if isinstance(data, str) else _figures(data)


def _figures(number: float) -> str:
    return str(number).removesuffix(".0")

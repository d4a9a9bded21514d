"""Keeps a later judging of a stored call from being misled by its masked PINs, which all read the same."""

from collections.abc import Iterator
from typing import Any

from linesim.config.secrets import REDACTED
from linesim.judges.checks import not_judged
from linesim.judges.masking import OF_ACTIONS, OF_WORDS
from linesim.record.call import CallRecord, Check
from linesim.scenarios.golden import Golden
from linesim.scenarios.registry import READY_MADE_RULES

_OF_NO_TEXT = ("completed", "ended_by", "silent", "audio", "rubric", *READY_MADE_RULES)
_MASKED = not_judged(
    "it depends on a PIN, which is masked in the stored call. Place the call again", "redacted"
)


def allow_for_pins(record: CallRecord, judged_by: Golden) -> list[Check]:
    """Return the record's checks, where `judged_by` is the golden that gave it its earlier ones.

    A check that reads masked text keeps its earlier verdict. If its expectation has changed, it is not judged.
    """
    events = record.log.events if record.log else []
    masked_types = {event.type for event in events if REDACTED in event.model_dump_json()}
    in_words = "said" in masked_types or any(
        REDACTED in each.model_dump_json() for each in record.turns_of("agent")
    )
    earlier = record.earlier[-1].checks

    def reads_mask(check: Check) -> bool:
        is_measured = check.judge in _OF_NO_TEXT or check.judge.endswith("_ms")
        if is_measured or check.model is not None:  # A model never saw a PIN.
            return False
        in_expectation = REDACTED in str(_asked_of(check.judge, record.golden))
        if check.judge in OF_WORDS:
            return in_expectation or in_words
        if check.judge in OF_ACTIONS:
            return in_expectation or not masked_types.isdisjoint(("tool", "outcome"))
        return True

    checks = [check for check in record.checks if not reads_mask(check)]
    for judge in dict.fromkeys(check.judge for check in (*record.checks, *earlier) if reads_mask(check)):
        if _asked_of(judge, record.golden) == _asked_of(judge, judged_by):
            checks += [check for check in earlier if check.judge == judge and reads_mask(check)]
        elif any(check.judge == judge for check in record.checks):
            checks.append(_MASKED.as_check(judge))
    places = {(check.judge, check.step): place for place, check in enumerate(record.checks)}
    return sorted(checks, key=lambda check: places.get((check.judge, check.step), len(places)))


def _asked_of(judge: str, golden: Golden) -> list[Any]:
    """Return all that the golden asks of a judge, with the place of each part."""
    names = {judge, "key", "numbers"} if judge in ("heard", "intelligible") else {judge}

    def parts(data: Any, place: tuple[Any, ...]) -> Iterator[Any]:
        if data == judge or (isinstance(data, dict) and data.get("type") == judge):
            yield data
        members = (
            data.items() if isinstance(data, dict) else enumerate(data) if isinstance(data, list) else ()
        )
        for key, value in members:
            yield from [(place, value)] if key in names else parts(value, (*place, key))

    return list(parts(golden.model_dump(mode="json", by_alias=True, exclude_defaults=True), ()))

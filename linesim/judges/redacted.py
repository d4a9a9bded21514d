"""Allows for the secrets that are missing from a stored record when it is judged again.

A call is first judged on the real values. In its stored record every secret reads the same, so comparing one
again could hold a wrong value, or break a right one.
"""

import json
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from linesim.config.secrets import REDACTED, Secrets
from linesim.record.call import CallRecord, Check

_UNKNOWN = "it depends on a secret, which is redacted from the stored call. Place the call again"

_Groups = dict[tuple[str, int | None], list[Check]]


def allow_for_redaction(record: CallRecord, secrets: Secrets) -> list[Check]:
    """Returns the record's checks. One that depends on a secret keeps its earlier verdict, or is not judged."""
    has_lost = REDACTED in record.model_dump_json(include={"turns", "log", "transferred_to"})
    earlier, checks = _grouped(record.earlier[-1].checks), []
    for (judge, step), group in _grouped(record.checks).items():
        asked, before = _asked_of(record, judge, step), earlier.get((judge, step), [])
        if group[0].model is not None:  # A model never saw the secrets.
            checks += group
        elif REDACTED in json.dumps(asked) and before:  # The golden is the stored one, so nothing changed.
            checks += before
        elif has_lost and (secrets.strike_all(asked) != asked or _flips_on_secret(before, group)):
            checks.append(Check(judge=judge, verdict="not_judged", reason=_UNKNOWN, step=step))
        else:
            checks += group
    return checks


def _grouped(checks: Iterable[Check]) -> _Groups:
    groups: _Groups = defaultdict(list)
    for check in checks:
        groups[check.judge, check.step].append(check)
    return groups


def _asked_of(record: CallRecord, judge: str, step: int | None) -> Any:
    """Returns what the golden asks of one judge, as plain data."""
    golden = record.golden
    expect = golden.input[step - 1].expect if step and step <= len(golden.input) else golden.expect
    values = [each.value for each in golden.assertions if judge in (each.type, "threshold")]
    return [expect.model_dump(mode="json", by_alias=True).get(judge), values]


def _flips_on_secret(before: list[Check], now: list[Check]) -> bool:
    """Returns whether the verdicts differ, and one that is not `held` quotes a redacted value."""
    differ = [check.verdict for check in before] != [check.verdict for check in now]
    return differ and any(
        check.verdict != "held" and (REDACTED in check.reason or check.reason == _UNKNOWN)
        for check in (*before, *now)
    )

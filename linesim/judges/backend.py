"""The judges of what the team's own backend answered to `verify`, and of whether `teardown` worked."""

import json
from collections.abc import Iterator

from linesim.config.secrets import REDACTED
from linesim.judges.checks import Judgement, broken, held, not_judged, rule
from linesim.judges.structure import describe_differences, show
from linesim.record.call import CallRecord, Check
from linesim.record.data import Verification
from linesim.record.redaction import without_secret_fields
from linesim.userfiles.patterns import PatternTimeout


@rule("verify")
def verify(record: CallRecord) -> Iterator[Check]:
    for verification in record.test_data.verifications if record.test_data else ():
        yield judge_answer(verification, record.golden.main_language).as_check("verify")


@rule("teardown")
def teardown(record: CallRecord) -> Iterator[Check]:
    if record.test_data is not None and record.test_data.teardown_problem is not None:
        yield not_judged(record.test_data.teardown_problem).as_check("teardown")


def judge_answer(verification: Verification, language: str) -> Judgement:
    """Every secret reads the same in a stored call, so a comparison that depends on one is not made again."""
    if verification.problem is not None:
        return not_judged(verification.problem)
    expected, answer = verification.expected, verification.answer
    try:
        wrong = describe_differences(expected, answer, language)
    except PatternTimeout as error:
        return not_judged(str(error))
    if REDACTED in json.dumps(expected) or (wrong and _rests_on_redacted(expected, answer)):
        return not_judged("it depends on a secret, which is redacted from the stored call", "redacted")
    if wrong:
        return broken(f"in the answer of {verification.hook}, {wrong}")
    return held(f"{verification.hook} answered {show(without_secret_fields(answer))}")


def _rests_on_redacted(expected: object, answer: object) -> bool:
    """Return whether a field that is expected has been redacted from the answer."""
    if isinstance(expected, dict) and any(key.startswith("$") for key in expected):
        (argument, *_) = expected.values()
        return _rests_on_redacted(argument, answer)
    if isinstance(expected, dict) and isinstance(answer, dict):
        return any(_rests_on_redacted(expected[key], answer[key]) for key in expected if key in answer)
    if isinstance(expected, list) and isinstance(answer, list):
        return any(_rests_on_redacted(want, item) for want in expected for item in answer)
    return isinstance(answer, str) and REDACTED in answer

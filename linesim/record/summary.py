"""Which checks of a call were asked for and left out."""

from linesim.judges.timing import NOTHING_TO_MEASURE
from linesim.record.call import CallSummary, Check


def skipped_checks(call: CallSummary) -> list[Check]:
    """A budget that found nothing to measure was looked at, so it is not among them."""
    return [
        check
        for check in call.checks
        if check.verdict == "skipped" and check.decides and check.reason != NOTHING_TO_MEASURE
    ]

"""Decides whether a load test held, and puts its findings into words.

Every call counts by what it shows without a transcript. The sample that was transcribed can break the test, but it
need not be large for the test to hold, and the reason always says how large it was.
"""

from collections.abc import Iterator, Sequence

from linesim.formatting import format_call_rate, format_moment, pluralise
from linesim.record.call import Verdict
from linesim.record.load_test import LoadTest, Onset
from linesim.record.soak import SoakSummary
from linesim.record.statistics import calls_needed, wilson_interval

_REACHED_SHARE = 0.95
_ROUNDING = 1e-9

_CHANGES = {
    "failures": "calls began to fail",
    "words": "the agent's words began to fail",
    "latency": "replies began to slow down",
    "greeting": "the greeting began to slow down",
    "answer": "answering began to slow down",
}


def load_verdict(summary: SoakSummary, test: LoadTest, shortfalls: Sequence[str]) -> tuple[Verdict, str]:
    """`shortfalls` are the ways in which the dialling fell short of what was asked for."""
    settings, total = summary.settings, test.total
    judged, limit = total.calls - total.not_judged, f"--max-failures {settings.max_failures}"
    faults = [
        f"{locate_onset(onset)}, over "
        + (limit if onset.measure in ("failures", "words") else f"--max-slowdown {settings.max_slowdown:.0%}")
        for onset in test.onsets
        if onset.is_over_limit
    ]
    if _estimated_failures(test) > settings.allowed_failures(judged) + _ROUNDING:
        named = [onset for onset in test.onsets if onset.measure in ("failures", "words")]
        faults += [locate_onset(onset) for onset in named if not onset.is_over_limit]
        faults.append(f"{_describe_failures(test)}, over {limit}")
    if summary.given_up:
        shortfalls = [f"{' and '.join(summary.given_up)} kept refusing calls, so linesim stopped dialling"]
        if faults or total.failed:
            return "broken", "; ".join([*shortfalls, *(faults or [_describe_failures(test)])])
    if faults:
        return "broken", "; ".join(faults)
    if doubts := [*shortfalls, *_doubts(summary, test)]:
        so_far = f"so far {_describe_failures(test)}" if judged else "no call was judged"
        return "not_judged", "; ".join([*doubts, so_far])
    words = f"in {test.transcribed - test.words_not_judged:,} of them" if test.transcribed else "in none"
    return "held", (
        f"up to {pluralise(test.highest_load, 'call')} at once, {_describe_failures(test)}, within {limit}; "
        f"the agent's words were judged {words}"
    )


def locate_onset(onset: Onset) -> str:
    """Return the clause that says what grew worse, and from where, with the interval."""
    if onset.follows == "time":
        at, low, high = (format_moment(1000 * each) for each in (onset.at, onset.low, onset.high))
        return f"{_CHANGES[onset.measure]} {at} into the test ({low} to {high})"
    if onset.follows == "calls_a_second":
        at, low, high = map(format_call_rate, (onset.at, onset.low, onset.high))
        return f"{_CHANGES[onset.measure]} past a rate of {at} ({low} to {high})"
    place = f"{pluralise(round(onset.at), 'call')} at once ({onset.low:.0f} to {onset.high:.0f})"
    return f"{_CHANGES[onset.measure]} past {place}"


def _estimated_failures(test: LoadTest) -> float:
    """Return the failures that were seen, and as many of the untranscribed calls as the sample suggests."""
    total, sample = test.total, test.transcribed - test.words_not_judged
    others = total.calls - total.not_judged - total.failed
    return total.failed + (others * test.words_failed / sample if sample else 0)


def _describe_failures(test: LoadTest) -> str:
    total = test.total
    judged, seen = total.calls - total.not_judged, total.failed + test.words_failed
    failed = f"{seen:,} of {judged:,} {'call' if judged == 1 else 'calls'} failed"
    if round(estimate := _estimated_failures(test)) > seen:
        return f"{failed} (about {estimate:,.0f}, going by those that were transcribed)"
    return failed


def _doubts(summary: SoakSummary, test: LoadTest) -> Iterator[str]:
    settings, total = summary.settings, test.total
    if summary.ended in (None, "interrupted"):
        yield "it did not come to its end"
    if test.overloaded_from is not None:
        yield f"linesim or its machine did not keep up from {pluralise(test.overloaded_from, 'call')} at once"
        return
    if not total.replies:
        yield "no reply was timed"
        return
    if not settings.profile.is_rate and test.highest_load < _REACHED_SHARE * settings.most_at_once:
        yield (
            f"the load was not reached: the agent was heard at up to {test.highest_load} calls at once, "
            f"and {settings.most_at_once} were asked for"
        )
    if test.slowdown_is_unknown:
        yield (
            "the replies are too few or too uneven to show that their slowdown is within "
            f"--max-slowdown {settings.max_slowdown:.0%} (make the test longer)"
        )
    unknown, limit = total.not_judged + test.words_not_judged, f"--max-failures {settings.max_failures}"
    at_worst = total.failed + test.words_failed + unknown
    if 2 * test.words_not_judged > test.transcribed:
        yield f"{test.words_not_judged:,} of the {test.transcribed:,} calls whose words were looked at have no verdict"
    elif _estimated_failures(test) + unknown > settings.allowed_failures(total.calls) + _ROUNDING:
        yield f"{pluralise(unknown, 'call')} could not be judged, too many for {limit}"
    elif (share := settings.allowed_share) and (high := wilson_interval(at_worst, total.calls)[1]) > share:
        yield (
            f"the failure rate may be up to {high:.1%}, and to show that it is within {limit} "
            f"takes {calls_needed(share, at_worst):,} calls, if no more fail"
        )

"""Puts a load test's figures into the sentences and the rows that every report shows."""

from collections.abc import Iterator

from linesim.formatting import format_call_rate, format_percent, pluralise
from linesim.record.call import Verdict
from linesim.record.load_test import LoadBand, LoadTest, Onset
from linesim.record.statistics import wilson_interval
from linesim.runs.modes.soak.load_verdict import locate_onset

BAND_HEADINGS = ("calls at once", "calls", "failed", "answer p95", "p50 ms", "p95 ms", "loss", "")

_BAR_WIDTH = 14
_LEAST_FAILURES_FOR_A_TREND = 10


def load_findings(test: LoadTest) -> Iterator[tuple[Verdict, str]]:
    """Yield what was found of the agent and of linesim. A finding that decides nothing has the verdict `skipped`."""
    total, measures = test.total, {onset.measure for onset in test.onsets}
    for onset in test.onsets:
        is_failure = onset.is_over_limit or onset.measure in ("failures", "words")
        yield "broken" if is_failure else "skipped", _describe_onset(onset)
    if "latency" not in measures and total.replies:
        yield _steady_latency(test)
    if "failures" not in measures and (judged := total.calls - total.not_judged):
        if not total.failed:
            yield "held", f"None of {judged:,} calls failed in a way that shows without a transcript."
        elif total.failed < _LEAST_FAILURES_FOR_A_TREND:
            yield (
                "skipped",
                f"{total.failed} of {judged:,} calls failed, too few to tell if that depends on the load.",
            )
        else:
            yield (
                "skipped",
                f"{total.failed:,} of {judged:,} calls failed, and the failures do not rise with the load.",
            )
    yield _own_performance(test)


def load_coverage(test: LoadTest) -> str:
    """Say what the verdict rests on, and what was not looked at."""
    if not test.is_spoken:
        return "The calls were in text, so the verdict covers words and latency, and nothing of the voice or the line."
    every = (
        "Every call was checked for being answered, for a sound in reply to each step, for its waits, "
        "and for gaps and lost packets in the agent's voice."
    )
    if test.uninspected:
        every += f" The voice could not be checked in {pluralise(test.uninspected, 'call')}."
    total, sample = test.total, test.transcribed - test.words_not_judged
    others = total.calls - total.failed - total.not_judged - test.transcribed
    if not sample:
        return f"{every} No call's words were judged, so nothing shows that the agent said the right things."
    high = format_percent(wilson_interval(test.words_failed, sample)[1])
    words = f"Words were judged in {pluralise(sample, 'call')} and failed in {test.words_failed}"
    words += f", so they may fail in up to {high} of calls."
    rest = f" Nothing is known of the words, or of other faults of the voice, in the other {others:,}."
    return f"{every} {words}{rest if others else ''}"


def band_rows(test: LoadTest) -> Iterator[tuple[LoadBand, tuple[str, ...]]]:
    """Yield the bands with their cells."""
    longest_ms = max([1, *(band.timing.latency_p95_ms or 0 for band in test.bands)])
    for band in test.bands:
        timing = band.timing
        bar = "\u2588" * max(round(_BAR_WIDTH * (timing.latency_p95_ms or 0) / longest_ms), 0)
        times = (band.answer_p95_ms, timing.latency_p50_ms, timing.latency_p95_ms)
        yield (
            band,
            (
                band_name(band),
                f"{band.calls:,}",
                f"{band.failed:,}",
                *("-" if each is None else str(each) for each in times),
                "-" if band.packet_loss is None else format_percent(band.packet_loss),
                "overloaded" if band.is_overloaded else bar,
            ),
        )


def band_name(band: LoadBand) -> str:
    return str(band.low) if band.low == band.high else f"{band.low}-{band.high}"


def _describe_onset(onset: Onset) -> str:
    where = locate_onset(onset)
    if onset.measure in ("failures", "words"):
        change = f"{format_percent(onset.before)} failed before that, and {format_percent(onset.after)} after"
    else:
        change = f"the mean wait rose from {onset.before:,.0f} ms to {onset.after:,.0f} ms"
    sentences = [f"{where[0].upper()}{where[1:]}: {change}."]
    load = pluralise(onset.calls_at_once, "call")
    if onset.follows == "time":
        sentences.append(
            f"The agent had {load} at once then, but this follows the time more closely than the load."
        )
    elif onset.follows == "calls_a_second":
        sentences.append(
            f"The agent had {load} at once then, but this follows the rate of dialling more closely."
        )
    elif onset.calls_a_second is not None:
        sentences.append(f"Calls were then dialled at about {format_call_rate(onset.calls_a_second)}.")
    if onset.may_follow_time:
        sentences.append("The time since the start would explain it as well. A spike tells the two apart.")
    return " ".join(sentences)


def _steady_latency(test: LoadTest) -> tuple[Verdict, str]:
    means = f"{test.low_load_ms} ms at the lowest loads and {test.high_load_ms} ms at the highest"
    if test.slowdown_is_unknown:
        mean = "" if test.low_load_ms is None else f" Their mean was {means}."
        return "not_judged", f"The replies are too few or too uneven to show whether they slowed down.{mean}"
    if test.low_load_ms is None:
        return "skipped", "The load was constant, so the latency was not compared with that at low load."
    return "held", f"Replies did not slow down with the load: their mean was {means}."


def _own_performance(test: LoadTest) -> tuple[Verdict, str]:
    signs = [
        f"{sign} in {pluralise(calls, 'call')}"
        for sign, calls in (
            ("its own clock was late", test.late_calls),
            ("its machine had no free core", test.full_machine_calls),
            ("a fault of its own stopped it", test.own_faults),
        )
        if calls
    ]
    if test.overloaded_from is not None:
        return "not_judged", (
            f"linesim did not keep up from {pluralise(test.overloaded_from, 'call')} at once: {', and '.join(signs)}. "
            "Nothing from that load up counts for or against the agent. Give linesim more cores, or its own machine."
        )
    if test.dialled_behind:
        return (
            "not_judged",
            "linesim did not dial as many calls as were asked for, so the full load was not tried.",
        )
    left_out = f", though {', and '.join(signs)}. What that may have spoiled is left out" if signs else ""
    return (
        "held",
        f"linesim kept up with the {pluralise(test.total.high, 'call')} that it had at once{left_out}.",
    )

"""Wording that the reports share.

Pass rates, for every report.
"""

import re
from collections import Counter
from collections.abc import Sequence
from statistics import fmean

from linesim.line.measurement import Delivered
from linesim.record.call import CallSummary, CaseKey, Check, Turn, Verdict
from linesim.record.run import CaseResult, Run
from linesim.record.statistics import wilson_interval

VERDICT_STYLES: dict[Verdict, str] = {
    "held": "green",
    "broken": "bold red",
    "not_judged": "yellow",
    "skipped": "dim",
}

_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """Without the characters that would drive a terminal, or that XML cannot hold."""
    return _UNPRINTABLE.sub("\ufffd", text)


def one_line(text: str) -> str:
    return " ".join(printable(text).split())


def pluralise(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def format_pass_rate(hits: int, total: int) -> str:
    """With its 95% interval."""
    low, high = wilson_interval(hits, total)
    return f"{hits} of {total}" + f" ({low * 100:.0f}-{high:.0%})" * (total > 1)


def verdict_text(verdict: Verdict) -> str:
    return verdict.replace("_", " ")


def run_status(run: Run) -> str:
    """Returns the word that a run's last line begins with."""
    if run.finished is None:
        return "Unfinished"
    if run.error is not None:
        return "Stopped"
    return "Interrupted" if run.interrupted else verdict_text(run.verdict).capitalize()


def describe_delivered(lines: Sequence[Delivered]) -> str:
    """What a line did, over one call or many."""

    def total(field: str) -> int:
        return sum(getattr(line, field) or 0 for line in lines)

    def mean(field: str) -> float | None:
        known = [value for line in lines if (value := getattr(line, field)) is not None]
        return fmean(known) if known else None

    parts = [] if (snr_db := mean("snr_db")) is None else [f"noise {snr_db:.1f} dB under the caller"]
    lost, bursts = total("packets_lost"), total("bursts")
    parts.append(f"{lost} of {total('packets')} packets lost ({lost / total('packets'):.1%})")
    parts[-1] += f" in bursts of {lost / bursts:.1f}" if bursts else ""
    parts += [f"{late} more too late to play"] if (late := total("packets_late")) else []
    parts += [f"{value:.0f} ms of {name}" for name in ("jitter", "delay") if (value := mean(f"{name}_ms"))]
    routes = {
        f"{line.leg_before} and then {line.codec}" if line.leg_before else str(line.codec) for line in lines
    }
    parts.append(" or ".join(sorted(routes)))
    return ", ".join(parts + ([] if (mos := mean("mos")) is None else [f"MOS about {mos:.1f} before noise"]))


def check_title(check: Check) -> str:
    return f"{check.judge}, step {check.step}" if check.step and check.judge != "completed" else check.judge


def problem_checks(call: CallSummary) -> list[Check]:
    """The checks behind a verdict other than held. Where a script stopped short, that is the whole story."""
    deciding = [check for check in call.checks if check.decides]
    broken = [check for check in deciding if check.verdict == "broken"]
    unjudged = [check for check in deciding if check.verdict == "not_judged"]
    if any(check.judge == "completed" for check in broken + unjudged):
        unjudged = [check for check in unjudged if check.judge == "completed"]
    return list({(check_title(check), check.reason): check for check in broken + unjudged}.values())


def reference_listener_note(call: CallSummary, check: Check) -> str | None:
    """For a step that the agent misheard: whether anybody could have heard it."""
    if check.judge != "heard" or check.verdict != "broken":
        return None
    for other in call.checks:
        if other.judge == "intelligible" and other.step == check.step:
            if other.verdict == "held":
                return "our reference listener understood the same audio"
            if other.verdict == "broken":
                return f"our reference listener failed too: {other.reason}"
    return None


def transcript_lines(call: CallSummary) -> list[tuple[str, str]]:
    """Who, and what."""
    lines: list[tuple[str, str]] = []
    for turn in call.turns:
        lines.append((turn.speaker, _wording(turn) + " (cut short)" * turn.cut_short))
        if turn.heard is not None:
            lines.append(("heard as", turn.heard))
    return lines


def _wording(turn: Turn) -> str:
    if turn.speaker == "agent":
        return turn.text or "(not transcribed)"
    if turn.kind in ("say", "play", "pickup"):
        return turn.text or "(a recording)"
    return f"({turn.kind}) {turn.text or ''}".rstrip()


def unjudged_in(run: Run) -> Counter[CaseKey]:
    """How many of each cell's calls were not judged, or never placed. An interval over those would be made up."""
    missing = Counter({result.cell: result.calls for result in run.results})
    return missing - Counter(call.cell for call in run.calls if call.verdict != "not_judged")


def omitted_calls_note(run: Run) -> str | None:
    """Says that a report shows only some of the run's calls, or returns None if it shows them all."""
    if (run.placed or 0) <= len(run.calls):
        return None
    return (
        f"This shows only {len(run.calls):,} of the run's {run.placed:,} calls. "
        f"The whole run was {verdict_text(run.verdict)}."
    )


def format_held_calls(result: CaseResult, unjudged: int) -> str:
    if unjudged:
        return f"{result.held} of {result.calls} ({unjudged} not judged)"
    return format_pass_rate(result.held, result.calls)


def flaky_cells(run: Run) -> set[CaseKey]:
    """Those in which the same call both held and broke."""
    broke = {(call.cell, call.variant) for call in run.calls if call.verdict == "broken"}
    return {call.cell for call in run.calls if call.verdict == "held" and (call.cell, call.variant) in broke}

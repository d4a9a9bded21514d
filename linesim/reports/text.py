"""Wording that the reports share: verdicts, rates, checks, and what a line delivered."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean, median

from linesim.line.measurement import Delivered
from linesim.record.attempts import Status
from linesim.record.call import CallSummary, CaseKey, Check, Verdict
from linesim.record.log import LogEvent
from linesim.record.results import CaseResult
from linesim.record.run import Run
from linesim.record.statistics import wilson_interval

VERDICT_STYLES: dict[Status, str] = {
    "held": "green",
    "broken": "bold red",
    "not_judged": "yellow",
    "held_on_retry": "green",
    "flaky": "yellow",
    "quarantined": "magenta",
    "skipped": "dim",
}
WORST_FIRST: tuple[Verdict, ...] = ("broken", "not_judged", "held", "skipped")
STATUSES_WORST_FIRST: tuple[Status, ...] = (
    "broken",
    "not_judged",
    "flaky",
    "quarantined",
    "held_on_retry",
    "held",
    "skipped",
)

_MAX_SUBJECTS = 3
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """Replace the characters that would control a terminal, or that XML cannot hold."""
    return _UNPRINTABLE.sub("\ufffd", text)


def one_line(text: str) -> str:
    return " ".join(printable(text).split())


def truncate(text: str, length: int, ending: str = "…") -> str:
    return text if len(text) <= length else text[:length] + ending


def first_items(items: Sequence[str], limit: int, rest: str) -> list[str]:
    """Return at most `limit` items, followed by `rest` formatted with the number that were left out."""
    return list(items) if len(items) <= limit else [*items[:limit], rest.format(len(items) - limit)]


def verdict_text(verdict: Status) -> str:
    return verdict.replace("_", " ")


def run_status(run: Run) -> str:
    """Return the word that begins a run's last line."""
    if run.finished is None:
        return "Unfinished"
    if run.error is not None:
        return "Stopped"
    return "Interrupted" if run.interrupted else verdict_text(run.verdict).capitalize()


def run_subjects(run: Run) -> list[str]:
    """Return a run's mode and its axes. One that has no results yet gives the agents and lines of its setup."""
    if run.kind == "import":
        return first_items(run.setup.paths, _MAX_SUBJECTS, "{} more")
    agents = list(dict.fromkeys(result.agent for result in run.results)) or run.setup.agents
    lines = list(dict.fromkeys(result.line for result in run.results)) or run.setup.lines
    is_spoken = run.setup.voice or any(line != "written" for line in lines)
    named = {"agent": agents, "line": lines if is_spoken and run.kind != "margin" else []}
    named["voice"] = list(dict.fromkeys(result.voice for result in run.results if result.voice))
    if (paces := sorted({result.pace for result in run.results})) != [1] and run.kind != "margin":
        named["pace"] = [f"{pace:g}" for pace in paces]
    return [
        "spoken" if is_spoken else "written",
        *(
            f"{kind}: {'; '.join(first_items(names, _MAX_SUBJECTS, '{} more'))}"
            for kind, names in named.items()
            if names
        ),
    ]


def run_seconds(run: Run) -> float:
    """Return how long the run took, or 0 if it has not finished."""
    return ((run.finished or run.started) - run.started).total_seconds()


def format_pass_rate(held: int, total: int) -> str:
    """Return "3 of 4", with the 95% interval if there is more than one call."""
    low, high = wilson_interval(held, total)
    return f"{held} of {total} ({low * 100:.0f}-{high:.0%})" if total > 1 else f"{held} of {total}"


def format_held_calls(result: CaseResult, unjudged: int) -> str:
    """Return a case's pass rate. It has no interval if calls were not judged, since that would be a guess."""
    if unjudged:
        return f"{result.held} of {result.calls} ({unjudged} not judged)"
    return format_pass_rate(result.held, result.calls)


def format_unjudged_calls(result: CaseResult, unjudged: int) -> str:
    """Return the words that follow the verdict of a case in which some calls were not judged."""
    return (
        f"all {unjudged} calls" if unjudged == result.calls else f"held {format_held_calls(result, unjudged)}"
    )


def describe_caller(key: CaseKey) -> list[str]:
    """Return the case's voice and pace, as far as they were asked for and are not the usual ones."""
    return ([key.voice] if key.voice else []) + ([key.label("pace")] if key.pace != 1 else [])


def describe_delivered(lines: Sequence[Delivered]) -> str:
    """Describe what a line did to one call or to many."""

    def total(field: str) -> int:
        return sum(getattr(line, field) or 0 for line in lines)

    def mean(field: str) -> float | None:
        known = [value for line in lines if (value := getattr(line, field)) is not None]
        return fmean(known) if known else None

    parts = [] if (snr_db := mean("snr_db")) is None else [f"noise {snr_db:.1f} dB under the caller"]
    lost, bursts = total("packets_lost"), total("bursts")
    loss = f"{lost} of {total('packets')} packets lost ({lost / total('packets'):.1%})"
    parts.append(f"{loss} in bursts of {lost / bursts:.1f}" if bursts else loss)
    if late := total("packets_late"):
        parts.append(f"{late} more too late to play")
    parts += [f"{value:.0f} ms of {name}" for name in ("jitter", "delay") if (value := mean(f"{name}_ms"))]
    codecs = {
        f"{line.leg_before} and then {line.codec}" if line.leg_before else str(line.codec) for line in lines
    }
    parts.append(" or ".join(sorted(codecs)))
    if (mos := mean("mos")) is not None:
        parts.append(f"MOS about {mos:.1f} before noise")
    return ", ".join(parts)


def median_stages_ms(timings: Iterable[LogEvent]) -> dict[str, float]:
    """Return the median time of each stage that the agent's `timing` events name."""
    stages = defaultdict(list)
    for event in timings:
        for stage, ms in event.stages_ms():
            stages[stage].append(ms)
    return {stage: median(values) for stage, values in stages.items()}


def check_title(check: Check) -> str:
    if not check.step or check.judge == "completed":
        return check.judge
    return f"{check.judge}, step {check.step}" + (f" ({check.written_as})" if check.written_as else "")


def problem_checks(call: CallSummary) -> list[Check]:
    """Return the deciding checks that broke or were not judged.

    If the script stopped early, the checks that went unjudged because of that are left out.
    """
    deciding = [check for check in call.checks if check.decides]
    broken = [check for check in deciding if check.verdict == "broken"]
    unjudged = [check for check in deciding if check.verdict == "not_judged"]
    if any(check.judge == "completed" for check in broken + unjudged):
        unjudged = [check for check in unjudged if check.judge == "completed"]
    return list({(check_title(check), check.reason): check for check in broken + unjudged}.values())


def reference_listener_note(call: CallSummary, check: Check) -> str | None:
    """For a step that the agent misheard, say whether the reference listener understood it."""
    if check.judge != "heard" or check.verdict != "broken":
        return None
    for other in call.checks:
        if other.judge == "intelligible" and other.step == check.step:
            if other.verdict == "held":
                return "our reference listener understood the same audio"
            if other.cause == "recogniser":
                return f"the agent may not be at fault, since {other.reason}"
            if other.verdict == "broken":
                return f"our reference listener failed too: {other.reason}"
    return None

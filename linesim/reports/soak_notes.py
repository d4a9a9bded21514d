"""What is said of a soak in words: its plan, what its numbers leave open, and where it fell short."""

from collections.abc import Iterator

from linesim.config.soak import SoakSettings
from linesim.record.soak import SoakSummary
from linesim.reports.text import counted

WORTH_SAYING_S = 1.0
_MOST_DOUBTS = 5


def time_in_words(seconds: float) -> str:
    unit, size_s = ("h", 3600) if seconds >= 3600 else ("min", 60) if seconds >= 120 else ("s", 1)
    return f"{seconds / size_s:.3g} {unit}"


def rate_in_words(calls_a_second: float) -> str:
    unit, size_s = (
        ("s", 1) if calls_a_second >= 1 else ("min", 60) if calls_a_second >= 1 / 60 else ("h", 3600)
    )
    return f"{float(f'{calls_a_second * size_s:.3g}'):g}/{unit}"


def cap_in_words(settings: SoakSettings) -> str:
    cap = f"at most {settings.cap:,} call{'s' * (settings.cap != 1)}"
    duration = "" if settings.duration is None else f", for up to {time_in_words(settings.duration)}"
    return cap + duration + " (--max-calls sets another cap)" * (settings.max_calls is None)


def pace_in_words(settings: SoakSettings) -> str:
    pace = f"{settings.most_at_once} at a time"
    pace = pace if settings.rate is None else f"{rate_in_words(settings.rate)}, at most {pace}"
    return pace + (f", after a ramp of {time_in_words(settings.ramp)}" if settings.ramp else "")


def notes(soak: SoakSummary) -> Iterator[str]:
    total, load, audio = soak.total, soak.load, soak.audio
    for doubt in soak.doubts[:_MOST_DOUBTS]:
        yield f"Not judged: {counted(doubt.calls, 'call')}, {doubt.name}: {doubt.example}"
    if total.unlistened:
        yield (
            f"Not listened to: {counted(total.unlistened, 'call')}. None of them counts as held: "
            "failures that show only in the agent's words are estimated from the rest."
        )
    if soak.skipped:
        yield f"Skipped: {counted(soak.skipped, 'call')}, for goldens that do not apply to this run."
    for noun, groups in (("golden", soak.by_golden), ("line", soak.by_line), ("agent", soak.by_agent)):
        if soak.uncalled and total.calls and (uncalled := sum(not group.calls for group in groups)):
            yield f"Never called: {uncalled} of {counted(len(groups), noun)}. The soak was too short for them."
    if (timing := total.timing).latency_worst_ms is not None:
        middle = f"p50 {timing.latency_p50_ms} ms, p95 {timing.latency_p95_ms} ms"
        yield f"Latency: {middle}, worst {timing.latency_worst_ms} ms."
    if load.calls_a_second is not None:
        at_once = f"{load.mean_at_once:.1f} at once on average and {load.most_at_once} at most"
        yield f"Load: calls at {rate_in_words(load.calls_a_second)}, {at_once}."
    if audio.failures or audio.others:
        kept = f"{counted(audio.failures, 'failure')} and {counted(audio.others, 'other call')}"
        yield f"Audio kept: {kept}, {audio.size_bytes / 1e6:,.1f} MB of {soak.settings.disk_budget / 1e6:g} MB."


def shortfalls(soak: SoakSummary) -> Iterator[str]:
    load, settings = soak.load, soak.settings
    waits = {
        f"all {settings.most_at_once} lines were busy": (load.waited_for_lines_s, "Raise --concurrency"),
        "judging was behind": (load.waited_for_judging_s, "Listen to fewer calls, with --recognise"),
        "the agent was refusing calls": (load.waited_for_agent_s, "See its log"),
    }
    cause, (waited_s, cure) = max(waits.items(), key=lambda wait: wait[1][0])
    why = f"for {time_in_words(waited_s)} {cause}. {cure}" if waited_s else "this machine is too slow for it"
    if settings.rate is not None and load.missed:
        missed = f"{load.missed:,} fewer calls were dialled, since {why}."
        yield f"linesim could not keep up {rate_in_words(settings.rate)}: {missed}"
    elif settings.rate is None and waited_s >= WORTH_SAYING_S and not soak.given_up:
        yield f"linesim could not keep up {settings.most_at_once} at a time: {why}."
    if settings.ramp > load.dialling_s and soak.ended == "max_calls":
        yield "The cap came before the ramp was over. Raise --max-calls, or shorten --ramp."
    if load.stalled_calls:
        late = f"linesim's own clock was late in {counted(load.stalled_calls, 'call')}"
        yield f"This machine was overloaded: {late}. Timings taken at those moments are not judged."
    if dropped := soak.audio.failures_dropped:
        yield f"The audio of {counted(dropped, 'failure')} did not fit. Raise --disk-budget, or replay them."

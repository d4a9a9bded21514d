"""What the page shows of one call."""

import base64
import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from linesim.record.blame import Blame
from linesim.record.call import CallRecord, CallSummary, Check
from linesim.record.redaction import without_secret_fields
from linesim.reports import blames
from linesim.reports.page.head import ORDER
from linesim.reports.page.lines import lines_of
from linesim.reports.page.turns import turn_data
from linesim.reports.text import explanation, title, troubles
from linesim.reports.timeline import timeline_of

Data = dict[str, Any]

_PEAK_MS, _FEWEST_PEAKS, _MOST_PEAKS = 30, 200, 2400
_QUIETEST_FULL_SCALE = 0.25
_MOST_LOGGED, _LONGEST_LOGGED = 40, 1000


def call_data(call: CallSummary, record: CallSummary, folder: Path, blame: Blame | None) -> Data:
    """`call` is what the run says of it, which decides. `record` may know more."""
    urgent, wave = troubles(call), _wave(record, folder)
    checks = sorted(call.checks, key=lambda check: (not check.decides, ORDER.index(check.verdict)))
    return {
        "id": call.id,
        "verdict": call.verdict,
        "golden": call.name,
        "agent": call.agent,
        "line": call.line.label,
        "judges": sorted({check.judge for check in urgent}),
        "why": f"{urgent[0].judge}: {urgent[0].reason}" if urgent else _in_brief(call),
        "facts": list(_facts(call, record)),
        "warnings": list(_warnings(call)),
        "checks": [_check(call, check, check in urgent) for check in checks],
        "blame": blame and {"culprit": blames.CULPRITS[blame.cause], "details": list(blames.details(blame))},
        "turns": [turn_data(turn, blame.words if blame else []) for turn in call.turns],
        "wave": wave,
        "unheard": _unheard(call) if wave and not wave["peaks"] else None,
        "line_facts": [
            pair for own in lines_of([call]) for pair in (("asked", own.asked), ("delivered", own.delivered))
        ],
        "log": list(_log(record)) if isinstance(record, CallRecord) else [],
    }


def _in_brief(call: CallSummary) -> str:
    if call.verdict != "held":
        return next(
            (each.reason for each in call.checks if each.verdict == call.verdict), "nothing judged it"
        )
    return f"latency up to {max(call.latencies_ms):,} ms" if call.latencies_ms else "held"


def _facts(call: CallSummary, record: CallSummary) -> Iterator[str]:
    yield call.agent + (f" over {call.transport}" if call.transport and call.mode == "spoken" else "")
    yield "written" if call.mode == "written" else f"line: {call.line.label}"
    if isinstance(record, CallRecord) and record.persona:
        yield "improvised by a persona"
    if call.variant:
        yield f'variant "{call.variant}"'
    if call.ended_by:
        yield f"ended by the {call.ended_by}"
    if call.transferred_to:
        yield f"transferred to {call.transferred_to}"
    yield f"seed {call.seed}"


def _warnings(call: CallSummary) -> Iterator[str]:
    if call.stopped and call.stopped.stage:
        yield f"The call stopped at the stage: {call.stopped.stage}."
    if call.stopped and not call.checks:
        yield call.stopped.reason
    if not call.listened:
        yield "This call was not listened to, since recognition was sampled. It can break, but never hold."
    if not call.checks:
        yield "No judge of linesim's saw this call. For one placed from Python, your own assertions decide."
    yield from call.warnings


def _check(call: CallSummary, check: Check, is_urgent: bool) -> Data:
    said = {"verdict": check.verdict, "title": title(check), "reason": check.reason}
    return said | {"why": explanation(call, check), "decides": check.decides, "urgent": is_urgent}


def _unheard(call: CallSummary) -> str:
    return (
        "No audio: its recording is missing or damaged."
        if call.recording
        else "No audio was kept of this call."
    )


def _wave(call: CallSummary, folder: Path) -> Data | None:
    if call.mode == "written":
        return None
    parts = min(max((call.duration_ms or 0) // _PEAK_MS, _FEWEST_PEAKS), _MOST_PEAKS)
    timeline = timeline_of(call, folder, parts)
    if not (peaks := timeline.peaks) and not call.turns:
        return None
    stalls = call.stalls if isinstance(call, CallRecord) else []
    return {
        "length_ms": timeline.duration_ms,
        "peaks": peaks and _packed({"caller": peaks.caller, "agent": peaks.agent}),
        "overlaps": timeline.overlaps,
        "lost": timeline.lost,
        "stalls": [(stall.at_ms, stall.at_ms + stall.late_ms) for stall in stalls],
    }


def _packed(sides: dict[str, list[float]]) -> dict[str, str]:
    """A byte for each peak. Both sides share one scale, so that a quiet one looks it."""
    top = max(_QUIETEST_FULL_SCALE, *map(max, sides.values()))
    return {
        side: base64.b64encode((255 * (np.array(peaks) / top) ** 0.75).astype(np.uint8).tobytes()).decode()
        for side, peaks in sides.items()
    }


def _log(record: CallRecord) -> Iterator[tuple[str, str]]:
    if record.log is None:
        return
    if record.log.problem:
        yield "incomplete", record.log.problem
    acts = [event for event in record.log.events if event.type in ("tool", "outcome")]
    for event in acts[:_MOST_LOGGED]:
        values = json.dumps(
            without_secret_fields(event.args if event.type == "tool" else event.data), ensure_ascii=False
        )
        text = f"{event.name or ''} {values.removeprefix('null')}".strip()
        yield event.type, text[:_LONGEST_LOGGED] + "…" * (len(text) > _LONGEST_LOGGED)
    if len(acts) > _MOST_LOGGED:
        yield "", f"{len(acts) - _MOST_LOGGED:,} more are in the call's call.json"
    stages: dict[str, list[float]] = defaultdict(list)
    for stage, ms in (each for event in record.log.of("timing") for each in event.stages_ms()):
        stages[stage].append(ms)
    if medians := [f"{stage} {median(times):,.0f} ms" for stage, times in stages.items()]:
        yield "median stages", ", ".join(medians[:_MOST_LOGGED])

"""What the page shows of one call.

A turn on the page: what was said, against what the agent and our reference listener heard.

What each line was asked to do, beside what it did, in words.
"""

import base64
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from linesim.line.measurement import RequestedLine
from linesim.record.blame import Blame, DamagedWord
from linesim.record.call import CallRecord, CallSummary, Check, Turn
from linesim.record.redaction import without_secret_fields
from linesim.reports import analyses
from linesim.reports.overview import WORST_FIRST
from linesim.reports.text import (
    check_title,
    describe_delivered,
    one_line,
    pluralise,
    problem_checks,
    reference_listener_note,
)
from linesim.reports.timeline import call_timeline
from linesim.reports.word_diff import differing_words

_LONGEST_TEXT = 5000

Data = dict[str, Any]

_PEAK_MS, _FEWEST_PEAKS, _MOST_PEAKS = 30, 200, 2400
_QUIETEST_FULL_SCALE = 0.25
_MOST_LOGGED, _LONGEST_LOGGED = 40, 1000


def turn_data(turn: Turn, damaged: Sequence[DamagedWord]) -> dict[str, Any]:
    said = _clipped(turn.text or "")
    versions = {"agent heard": turn.heard, "linesim heard": turn.reference, "heard again": turn.second_text}
    heard = {name: _clipped(text) for name, text in versions.items() if text is not None}
    marks = {
        name: differing_words(said, text) if said else (frozenset(), frozenset())
        for name, text in heard.items()
    }
    for repeating, name in (("agent heard", "linesim heard"), ("heard again", "heard again")):
        if repeating in marks and not any(marks[repeating]):  # it would add nothing
            heard.pop(name, None)
    hits = [
        {"word": each.word, "packets": len(each.lost_ms), "start_ms": each.start_ms}
        for each in damaged
        if turn.speaker == "caller"
        and each.step == turn.step
        and turn.start_ms <= each.start_ms <= turn.end_ms
    ]
    return {
        "speaker": turn.speaker,
        "start_ms": turn.start_ms,
        "end_ms": turn.end_ms,
        "latency_ms": turn.latency_ms,
        "text": said or _wordless(turn),
        "missed": sorted(marks["agent heard"][0]) if "agent heard" in marks else [],
        "versions": [
            {"name": name, "text": text, "wrong": sorted(marks[name][1])} for name, text in heard.items()
        ],
        "facts": list(_turn_facts(turn)),
        "hits": hits,
    }


def _clipped(text: str) -> str:
    line = one_line(text)
    return line if len(line) <= _LONGEST_TEXT else f"{line[:_LONGEST_TEXT]}… (the rest is in run.json)"


def _wordless(turn: Turn) -> str:
    if turn.speaker == "agent":
        return "(not transcribed)" if turn.text is None else "(no words)"
    return "(a recording)" if turn.kind in ("say", "play", "pickup", None) else f"({turn.kind})"


def _turn_facts(turn: Turn) -> Iterator[str]:
    if turn.speaker == "agent":
        yield "greeting" * (not turn.step) or f"reply to step {turn.step}"
    elif turn.step:
        yield f"step {turn.step}"
    if turn.kind not in (None, "say"):
        yield str(turn.kind)
    if turn.cut_short:
        yield "cut short"
    if turn.latency_ms is not None:
        yield f"after {turn.latency_ms:,} ms"
    if turn.answer_ms not in (None, turn.latency_ms):
        yield f"past its filler after {turn.answer_ms:,} ms"
    if turn.yield_ms is not None:
        yield f"the agent spoke on for {turn.yield_ms:,} ms"
    if turn.snr_db is not None:
        yield f"{turn.snr_db:.1f} dB over the noise"
    if turn.lost_ms:
        yield f"{pluralise(len(turn.lost_ms), 'packet')} lost"


@dataclass(frozen=True)
class LineDescription:
    label: str
    calls: int
    asked: str
    delivered: str


def describe_lines(calls: Sequence[CallSummary]) -> list[LineDescription]:
    groups: dict[tuple[str, str], list[CallSummary]] = defaultdict(list)
    for call in calls:
        if call.mode == "spoken":
            groups[call.line.label, _asked(call.line.asked)].append(call)
    return [
        LineDescription(label, len(own), asked, _delivered(own)) for (label, asked), own in groups.items()
    ]


def _delivered(calls: Sequence[CallSummary]) -> str:
    carried = [call.line.delivered for call in calls if call.line.delivered.packets]
    return describe_delivered(carried) if carried else "nothing: no packet was sent"


def _asked(line: RequestedLine) -> str:
    parts = [] if line.snr_db is None else [f"{line.noise or 'noise'} {line.snr_db:g} dB under the caller"]
    if line.packet_loss:
        bursts = f" in bursts of {line.loss_burst:g}" if line.loss_burst else ""
        parts.append(f"{line.packet_loss * 100:g}% loss{bursts}")
    parts += [
        f"{ms:g} ms of {name}" for name, ms in (("jitter", line.jitter_ms), ("delay", line.delay_ms)) if ms
    ]
    if line.outage_ms:
        parts.append(f"an outage of {line.outage_ms:g} ms every {(line.outage_every_ms or 0) / 1000:g} s")
    if line.echo_db is not None:
        parts.append(f"an echo {line.echo_db:g} dB down, after {line.echo_delay_ms or 0:g} ms")
    parts += [f"{line.handset} handset"] * (line.handset != "normal") + [line.codec or ""]
    return ", ".join(filter(None, parts)) or "no impairment"


def call_data(call: CallSummary, record: CallSummary, folder: Path, blame: Blame | None) -> Data:
    """`call` is what the run says of it, which decides. `record` may know more."""
    urgent, wave = problem_checks(call), _wave(record, folder)
    checks = sorted(call.checks, key=lambda check: (not check.decides, WORST_FIRST.index(check.verdict)))
    return {
        "id": call.id,
        "verdict": call.verdict,
        "golden": call.name,
        "agent": call.agent,
        "line": call.line.label,
        "judges": sorted({check.judge for check in urgent}),
        "why": f"{urgent[0].judge}: {urgent[0].reason}" if urgent else _in_brief(call),
        "facts": list(_call_facts(call, record)),
        "warnings": list(_warnings(call)),
        "checks": [_check(call, check, check in urgent) for check in checks],
        "blame": blame
        and {"culprit": analyses.CULPRIT_NAMES[blame.cause], "details": list(analyses.blame_details(blame))},
        "turns": [turn_data(turn, blame.words if blame else []) for turn in call.turns],
        "wave": wave,
        "unheard": _unheard(call) if wave and not wave["peaks"] else None,
        "line_facts": [
            pair
            for own in describe_lines([call])
            for pair in (("asked", own.asked), ("delivered", own.delivered))
        ],
        "log": list(_log(record)) if isinstance(record, CallRecord) else [],
    }


def _in_brief(call: CallSummary) -> str:
    if call.verdict != "held":
        return next(
            (each.reason for each in call.checks if each.verdict == call.verdict), "nothing judged it"
        )
    return f"latency up to {max(call.latencies_ms):,} ms" if call.latencies_ms else "held"


def _call_facts(call: CallSummary, record: CallSummary) -> Iterator[str]:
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
    said = {"verdict": check.verdict, "title": check_title(check), "reason": check.reason}
    return said | {"why": reference_listener_note(call, check), "decides": check.decides, "urgent": is_urgent}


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
    timeline = call_timeline(call, folder, parts)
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

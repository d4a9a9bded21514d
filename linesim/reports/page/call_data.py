"""Prepares what the page shows of one call. assets/call.js and assets/player.js draw it."""

import base64
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from linesim.formatting import pluralise, unsure_note
from linesim.line.measurement import RequestedLine
from linesim.record.attempts import call_status
from linesim.record.blame import Blame, DamagedWord
from linesim.record.call import CallRecord, CallSummary, Check
from linesim.record.imported import ImportSource
from linesim.record.log import AgentLog
from linesim.record.redaction import without_secret_fields
from linesim.record.turn import Turn, UnmatchedHearing
from linesim.record.unsure import slowest_reply_bounds
from linesim.reports.analyses import CULPRIT_NAMES, blame_details
from linesim.reports.branches import describe_path
from linesim.reports.conversation import (
    AGENT_LOG,
    OWN_RECOGNISER,
    UNMATCHED_NOTE,
    agent_heard,
    delivery_note,
    other_transcripts,
    words_source,
)
from linesim.reports.failures import Failure, call_failures
from linesim.reports.gate import gate_facts
from linesim.reports.text import (
    WORST_FIRST,
    check_title,
    describe_caller,
    describe_delivered,
    median_stages_ms,
    one_line,
    problem_checks,
    reference_listener_note,
    truncate,
)
from linesim.reports.timeline import call_timeline
from linesim.reports.word_diff import differing_words

Data = dict[str, Any]

_PEAK_MS, _MIN_PEAKS, _MAX_PEAKS = 30, 200, 2400
_MIN_FULL_SCALE = 0.25
_MAX_LOG_ROWS, _MAX_LOG_LENGTH, _MAX_TURN_LENGTH = 40, 1000, 5000


def call_data(call: CallSummary, record: CallSummary, folder: Path, blame: Blame | None) -> Data:
    """The verdicts come from `call`, which is the run's entry. Its own `record` may add detail."""
    problems, wave, no_audio = problem_checks(call), _waveform(record, folder), None
    failures, damaged_words = call_failures(call), blame.words if blame else []
    others = [check for check in call.checks if not check.decides or check.verdict in ("held", "skipped")]
    others.sort(key=lambda check: (not check.decides, WORST_FIRST.index(check.verdict)))
    if wave and not wave["peaks"]:
        damaged = "No audio: its recording is missing or damaged."
        no_audio = damaged if call.recording else "No audio was kept of this call."
    return {
        "id": call.id,
        "verdict": call.verdict,
        "status": call_status(call),
        "golden": call.name,
        "agent": call.agent,
        "line": call.line.label,
        "voice": call.caller_voice,
        "pace": call.pace and f"{call.pace:g}",
        "judges": sorted({check.judge for check in problems}),
        "why": f"{failures[0].check.judge}: {failures[0].check.reason}" if failures else _short_result(call),
        "facts": list(_import_facts(call, call.imported) if call.imported else _call_facts(call, record)),
        "warnings": list(_warnings(call)),
        "failures": [_failure_data(call, failure) for failure in failures],
        "checks": [_check_data(call, check) for check in others],
        "blame": blame and {"culprit": CULPRIT_NAMES[blame.cause], "details": list(blame_details(blame))},
        "turns": [_turn_data(call, turn, damaged_words) for turn in call.turns],
        "unmatched": [_unmatched_data(hearing) for hearing in call.unmatched_hearings],
        "wave": wave,
        "no_audio": no_audio,
        "line_facts": [(key, line[key]) for line in describe_lines([call]) for key in ("asked", "delivered")],
        "log": list(_log_rows(record.log)) if isinstance(record, CallRecord) and record.log else [],
    }


def describe_lines(calls: Sequence[CallSummary]) -> list[Data]:
    """Describe what each line of these calls was asked to do, and what it delivered."""
    groups, lines = defaultdict(list), []
    for call in calls:
        if call.mode == "spoken" and call.imported is None:
            groups[call.line.label, _describe_requested(call.line.asked)].append(call.line.delivered)
    for (label, asked), group in groups.items():
        sent = [each for each in group if each.packets]
        delivered = describe_delivered(sent) if sent else "nothing: no packet was sent"
        lines.append({"label": label, "calls": len(group), "asked": asked, "delivered": delivered})
    return lines


def _describe_requested(line: RequestedLine) -> str:
    parts = [] if line.snr_db is None else [f"{line.noise or 'noise'} {line.snr_db:g} dB under the caller"]
    if line.packet_loss:
        bursts = f" in bursts of {line.loss_burst:g}" if line.loss_burst else ""
        parts.append(f"{line.packet_loss * 100:g}% loss{bursts}")
    parts += [f"{ms:g} ms of {name}" for name in ("jitter", "delay") if (ms := getattr(line, f"{name}_ms"))]
    if line.outage_ms:
        parts.append(f"an outage of {line.outage_ms:g} ms every {(line.outage_every_ms or 0) / 1000:g} s")
    if line.capture is not None:
        parts.append(f"the loss and jitter of {line.capture}")
    if line.echo_db is not None:
        parts.append(f"an echo {line.echo_db:g} dB down, after {line.echo_delay_ms or 0:g} ms")
    if line.handset != "normal":
        parts.append(f"{line.handset} handset")
    return ", ".join(filter(None, [*parts, line.codec])) or "no impairment"


def _short_result(call: CallSummary) -> str:
    if call.verdict == "held":
        unsure = unsure_note(slowest_reply_bounds(call))
        return f"latency up to {max(call.latencies_ms):,} ms{unsure}" if call.latencies_ms else "held"
    return next((check.reason for check in call.checks if check.verdict == call.verdict), "nothing judged it")


def _import_facts(call: CallSummary, source: ImportSource) -> Iterator[str]:
    yield f"imported from {source.file}"
    if source.audio == "mono":
        yield "a mono recording, so both waveforms have both voices"
    if source.caller_channel:
        yield f"the caller was on the {source.caller_channel} channel"
    if call.ended_by:
        yield f"ended by the {call.ended_by}"
    if call.transferred_to:
        yield f"transferred to {call.transferred_to}"


def _call_facts(call: CallSummary, record: CallSummary) -> Iterator[str]:
    yield call.agent + (f" over {call.transport}" if call.transport and call.mode == "spoken" else "")
    yield "text run" if call.mode == "written" else f"line: {call.line.label}"
    if caller := describe_caller(call.case_key):
        yield f"caller: {', '.join(caller)}"
    if isinstance(record, CallRecord) and record.persona:
        yield "improvised by a persona"
    if path := describe_path(call):
        yield f"path: {path}"
    if call.variant:
        yield f'variant "{call.variant}"'
    if call.ended_by:
        yield f"ended by the {call.ended_by}"
    if call.transferred_to:
        yield f"transferred to {call.transferred_to}"
    yield f"seed {call.seed}"
    yield from gate_facts(call)[-1:]


def _warnings(call: CallSummary) -> Iterator[str]:
    if call.stopped and call.stopped.stage:
        yield f"The call stopped at the stage: {call.stopped.stage}."
    if call.stopped and not call.checks:
        yield call.stopped.reason
    if not call.listened:
        yield "This call was not listened to, since speech recognition was sampled. It can break, but never hold."
    if not call.checks:
        yield "linesim did not judge this call. For one placed from Python, your own assertions decide."
    yield from call.warnings


def _check_data(call: CallSummary, check: Check) -> Data:
    data = {"verdict": check.verdict, "reason": check.reason, "decides": check.decides, "at_ms": check.at_ms}
    return data | {"title": check_title(check), "why": reference_listener_note(call, check)}


def _failure_data(call: CallSummary, failure: Failure) -> Data:
    others = [_check_data(call, check) for check in failure.others]
    return _check_data(call, failure.check) | {"others": others, "others_note": failure.others_note}


def _shown(text: str) -> str:
    return truncate(one_line(text), _MAX_TURN_LENGTH, "… (the rest is in run.json)")


def _unmatched_data(hearing: UnmatchedHearing) -> Data:
    return hearing.model_dump() | {"text": _shown(hearing.text), "source": AGENT_LOG, "note": UNMATCHED_NOTE}


def _versions(call: CallSummary, turn: Turn) -> Iterator[tuple[str, str, str]]:
    """Yield the label, the source and the text of each other version of a turn that adds something."""

    def differs(text: str) -> bool:
        return not turn.text or any(differing_words(_shown(turn.text), _shown(text)))

    if (heard := agent_heard(call, turn)) is not None:
        yield "agent heard", AGENT_LOG, heard
    if turn.reference is not None and (heard is None or differs(heard)):
        yield "linesim heard", f"{OWN_RECOGNISER}, on the same audio", turn.reference
    if turn.clean_reference is not None:
        yield "linesim heard", f"{OWN_RECOGNISER}, before dialling", turn.clean_reference
    for recogniser, text in other_transcripts(turn).items():
        if differs(text):
            yield "also heard as", recogniser, text


def _turn_data(call: CallSummary, turn: Turn, damaged: Sequence[DamagedWord]) -> Data:
    """Compare what was said with what the agent and linesim's recognisers heard."""
    said, versions, missed = _shown(turn.text or ""), [], list[int]()
    for name, source, text in _versions(call, turn):
        lost, wrong = differing_words(said, _shown(text)) if said else ((), ())
        versions.append({"name": name, "source": source, "text": _shown(text), "wrong": sorted(wrong)})
        if source == AGENT_LOG:
            missed = sorted(lost)
    hits = [
        {"word": word.word, "packets": len(word.lost_ms), "start_ms": word.start_ms}
        for word in damaged
        if (turn.speaker, turn.step) == ("caller", word.step)
        and turn.start_ms <= word.start_ms <= turn.end_ms
    ]
    return {
        "speaker": turn.speaker,
        "start_ms": turn.start_ms,
        "end_ms": turn.end_ms,
        "latency_ms": turn.latency_ms,
        "text": said or _placeholder(turn),
        "source": words_source(call, turn),
        "missed": missed,
        "versions": versions,
        "facts": list(_turn_facts(turn)),
        "hits": hits,
    }


def _placeholder(turn: Turn) -> str:
    if turn.speaker == "agent":
        return "(not transcribed)" if turn.text is None else "(no words)"
    return "(a recording)" if turn.kind in ("say", "play", "pickup", None) else f"({turn.kind})"


def _turn_facts(turn: Turn) -> Iterator[str]:
    if turn.speaker == "agent":
        yield f"reply to step {turn.step}" if turn.step else "greeting"
    elif turn.step:
        yield f"step {turn.step}"
    if turn.kind not in (None, "say"):
        yield str(turn.kind)
    if turn.cut_short:
        yield "cut short"
    if note := delivery_note(turn):
        yield note
    if turn.latency_ms is not None:
        yield f"after {turn.latency_ms:,} ms{unsure_note(turn.latency_bounds_ms)}"
    if turn.answer_ms not in (None, turn.latency_ms):
        yield f"past its filler after {turn.answer_ms:,} ms"
    if turn.yield_ms is not None and not turn.types_ahead:
        yield f"the agent spoke on for {turn.yield_ms:,} ms{unsure_note(turn.yield_bounds_ms)}"
    if turn.snr_db is not None:
        yield f"{turn.snr_db:.1f} dB over the noise"
    if turn.lost_ms:
        yield f"{pluralise(len(turn.lost_ms), 'packet')} lost"


def _waveform(call: CallSummary, folder: Path) -> Data | None:
    if not (call.has_moments or call.recording):
        return None
    timeline = call_timeline(
        call, folder, min(max((call.duration_ms or 0) // _PEAK_MS, _MIN_PEAKS), _MAX_PEAKS)
    )
    if not (peaks := timeline.peaks) and not call.turns:
        return None
    stalls = call.stalls if isinstance(call, CallRecord) else []
    return {
        "length_ms": timeline.duration_ms,
        "peaks": peaks and _encode_peaks({"caller": peaks.caller, "agent": peaks.agent}),
        "overlaps": timeline.overlaps,
        "lost": timeline.lost,
        "stalls": [(stall.at_ms, stall.at_ms + stall.late_ms) for stall in stalls],
    }


def _encode_peaks(sides: dict[str, list[float]]) -> dict[str, str]:
    """Encode each peak as one byte. Both sides share one scale, so that a quiet side looks quiet."""
    top = max(_MIN_FULL_SCALE, *map(max, sides.values()))
    return {
        side: base64.b64encode((255 * (np.array(peaks) / top) ** 0.75).astype(np.uint8).tobytes()).decode()
        for side, peaks in sides.items()
    }


def _log_rows(log: AgentLog) -> Iterator[tuple[str, str]]:
    if log.problem:
        yield "incomplete", log.problem
    actions = [event for event in log.events if event.type in ("tool", "outcome")]
    for event in actions[:_MAX_LOG_ROWS]:
        values = without_secret_fields(event.args if event.type == "tool" else event.data)
        text = "" if values is None else json.dumps(values, ensure_ascii=False)
        yield event.type, truncate(f"{event.name or ''} {text}".strip(), _MAX_LOG_LENGTH)
    if len(actions) > _MAX_LOG_ROWS:
        yield "", f"{len(actions) - _MAX_LOG_ROWS:,} more are in the call's call.json"
    if medians := [f"{stage} {ms:,.0f} ms" for stage, ms in median_stages_ms(log.of("timing")).items()]:
        yield "median stages", ", ".join(medians[:_MAX_LOG_ROWS])

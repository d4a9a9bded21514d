"""Limits the checks of an imported call to what its evidence can show, and to what its caller gave occasion for.

A person follows no script: they hang up early, talk over the agent and fall silent. None of that is the agent's fault.
"""

from linesim.formatting import format_moment
from linesim.judges.checks import Judgement, broken, held, not_judged, quoted, skipped
from linesim.judges.platform_record import platform_failure
from linesim.language.dialogue_acts import read_reply
from linesim.language.fillers import announces_wait
from linesim.record.call import CallRecord, Check, Verdict
from linesim.record.run import worst
from linesim.scenarios.expect import Budgets
from linesim.scenarios.voice import FAULT_KINDS

ABANDONED_MS = 10_000
"""A caller who has waited this long for a reply, when the call ends, was left without one."""
_TIME_TO_HANG_UP_MS = 5000

_OF_REPLY_TIMES = ("latency_ms", "answer_ms", "latency_p50_ms", "latency_p95_ms", "latency_mean_ms")
_OF_OVERLAPS = ("yield_ms", "after_yield_ms", "false_stops", "talk_over_ms")
_OF_AGENT_AUDIO = (*FAULT_KINDS, *_OF_OVERLAPS, "dead_air_ms", "clipped_ms")
_OF_TOOLS = ("tools", "tools_in_order", "not_tools")
_EXPECT_WORDS, _FORBID_WORDS = ("says", "says_any", "regex"), ("not", "not_regex")
_EXPECT_PROGRESS = (*_EXPECT_WORDS, "tools", "tools_in_order", "outcome", "transferred_to", "ended_by")
_PROHIBITIONS = (*_FORBID_WORDS, "never", "not_tools", "not_transferred", "hides_card_numbers")
_NEVER_SHOWN = {
    "aside_replies": "nothing shows which of a real caller's words were not meant for the agent",
    "echo_stops": "it needs a line to which linesim adds the echo",
    "retrieval": "an imported call does not show which documents the agent retrieved",
}
_NO_OCCASION = skipped("the caller gave no clear occasion to measure it", "nothing_to_measure")


def imported_completion(record: CallRecord) -> Judgement:
    """Judge `completed`: the call has the agent's words, and the agent did not fall silent before its end."""
    assert record.imported is not None
    if record.stopped is not None:
        return not_judged(record.stopped.reason)
    if (failure := platform_failure(record)) is not None:
        return not_judged(failure)
    last = record.turns[-1] if record.turns else None
    wait_ms = record.imported.unanswered_ms.get(last.step, 0) if last and last.speaker == "caller" else 0
    if last is not None and wait_ms >= ABANDONED_MS and not _was_transferred(record):
        return broken(
            f"the agent never answered {quoted(last.text or '')} "
            f"(the caller waited from {format_moment(last.end_ms)} for {wait_ms / 1000:.0f} s)"
        )
    if not record.turns_of("agent"):
        return not_judged("the call has no words of the agent's")
    return held("the agent did not fall silent before the end")


def applies_to_import(judge: str, record: CallRecord) -> bool:
    """Return whether to run a rule. A real caller has no script to compare with what the agent heard."""
    if judge in ("audio", "language", "dead_air_ms"):
        return record.is_transcribed_by_linesim
    return judge not in ("heard", "intelligible")


def limit_to_evidence(record: CallRecord) -> None:
    """Replace each of the record's checks that an imported call cannot settle."""
    assert record.imported is not None
    asked, expect = record.imported.asked, record.golden.expect
    wanted = expect.model_dump(by_alias=True, exclude_defaults=True)
    completed, *others = record.checks
    checks = [completed]
    for judge in dict.fromkeys(
        [*(check.judge for check in others), *wanted] if record.stopped is None else []
    ):
        own = [check for check in others if check.judge == judge]
        is_wanted = wanted.get(judge, False) is not False
        if judge in (*_OF_OVERLAPS, "clipped_ms") and not is_wanted:
            continue
        if (lack := _lacking_evidence(record, judge)) is None:
            is_unmeasured = judge == "false_stops" and not own
            checks += [_NO_OCCASION.as_check(judge)] if is_unmeasured else []
            for check in own:
                checks.append(allowed := _allowing_for_caller(record, check))
                allowed.project_wide = check.project_wide
        elif judge == "delivery" and (stuck := [check for check in own if check.verdict == "broken"]):
            checks += stuck
        elif is_wanted:
            may_skip = (judge in Budgets.model_fields and judge not in asked) or (
                record.black_box and judge in (*_OF_TOOLS, "outcome", "retrieval")
            )
            checks.append((skipped if may_skip else not_judged)(lack).as_check(judge))
    record.checks = checks


def imported_verdict(record: CallRecord) -> Verdict:
    """Return the worst verdict of the checks, or `skipped` if none held that the user cares about."""
    assert record.imported is not None
    deciding = [check for check in record.checks if check.decides]
    asked = [check for check in deciding if check.judge in record.imported.asked and not check.project_wide]
    # A project's prohibition holds in a call in which nothing happened, so it shows nothing by itself.
    shown = [check for check in deciding if not (check.project_wide and check.judge in _PROHIBITIONS)]
    is_checked = any(check.verdict == "held" and check.judge != "completed" for check in asked or shown)
    verdict = worst(check.verdict for check in deciding)
    return "skipped" if verdict == "held" and not is_checked else verdict


def _lacking_evidence(record: CallRecord, judge: str) -> str | None:
    """Return what the judge needs and the call lacks."""
    source, log = record.imported, record.log
    assert source is not None
    if judge in _OF_AGENT_AUDIO and source.audio != "stereo":
        return "it needs a stereo recording, with the agent alone on one channel"
    if judge in (*_OF_REPLY_TIMES, "greeting_ms") and source.times == "none":
        return "it needs a stereo recording, or times that show to a fraction of a second when speech began and ended"
    if judge == "greeting_ms" and record.answered_ms is None:
        return "nothing shows when the call was answered"
    if judge in (*_OF_TOOLS, "outcome") and log is None:
        return "it needs a platform's export, which shows what the agent did"
    if judge in _OF_TOOLS and log is not None and log.hides_tools:
        return "the export leaves out the agent's tool calls"
    if judge in ("ended_by", "clipped_ms") and record.ended_by is None:
        return "nothing shows who hung up"
    if judge == "transferred_to" and not record.shows_transfers:
        return "nothing shows whether the call was transferred, and to where"
    return _NEVER_SHOWN.get(judge)


def _allowing_for_caller(record: CallRecord, check: Check) -> Check:
    source, judge = record.imported, check.judge
    assert source is not None
    if judge in (*_OF_REPLY_TIMES, "greeting_ms"):
        if check.verdict == "not_judged" and judge not in source.asked:
            check.verdict = "skipped"
        elif check.verdict in ("held", "broken") and source.times == "reported":
            check.reason += f", by the times of {source.words_source}"
    rests_on_absence = (judge in _EXPECT_WORDS and check.verdict == "broken") or (
        judge in _FORBID_WORDS and check.verdict == "held"
    )
    if rests_on_absence and source.has_placeholders and not record.is_transcribed_by_linesim:
        return not_judged(
            f"the transcript leaves out some of the agent's words; {check.reason}", "redacted"
        ).as_check(judge)
    is_unmet = check.verdict == "broken" and _may_have_been_to_come(record, judge)
    if is_unmet and (why := why_cut_short(record, judge)):
        return not_judged(f"{why}; {check.reason}").as_check(judge)
    return check


def _may_have_been_to_come(record: CallRecord, judge: str) -> bool:
    """Return whether the judge broke for want of something, and not for something that the agent did wrong."""
    if judge in ("tools", "tools_in_order") and record.log is not None:
        called = {event.name for event in record.log.of("tool")}
        wanted = getattr(record.golden.expect, judge)
        return any(tool.times != 0 for tool in wanted) and not any(
            tool.name in called for tool in wanted[-1:]
        )
    if judge in ("transferred_to", "ended_by") and _was_transferred(record):
        return False
    return judge in _EXPECT_PROGRESS


def why_cut_short(record: CallRecord, judge: str) -> str | None:
    """Return why the agent may not have had the chance to do what was expected."""
    if platform_failure(record) is not None:
        return "the platform ended the call with an error"
    if record.ended_by == "agent" or imported_completion(record).verdict == "broken" or not record.turns:
        return None
    left = "the caller hung up" if record.ended_by == "caller" else "the call ended"
    said = [turn for turn in record.turns if turn.speaker == "agent" or turn.takes_floor]
    if not any(turn.speaker == "caller" for turn in said):
        return f"{left} before the caller had said anything"
    replies = [read_reply(turn.text or "") for turn in said[-2:]]
    if not any(reply.says_goodbye for reply in replies):
        last, before = said[-1], replies[0]
        if last.speaker == "caller" and not before.closes:
            return f"{left} before the agent could reply"
        if last.speaker == "agent" and (last.cut_short or announces_wait(last.text or "")):
            return f"{left} before the agent had finished"
        if last.speaker == "agent" and replies[-1].awaits_answer:
            return f"{left} with the agent's question unanswered"
    silent_ms = (record.duration_ms or 0) - max(turn.end_ms for turn in record.turns)
    is_timed = record.imported is not None and record.imported.times != "none"
    if judge == "ended_by" and not (is_timed and silent_ms >= _TIME_TO_HANG_UP_MS):
        return "the caller may have hung up before the agent could"
    return None


def _was_transferred(record: CallRecord) -> bool:
    return record.transferred_to is not None or bool(record.log and record.log.of("transfer"))

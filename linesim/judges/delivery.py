"""The `delivery` judge, which finds a reply that is repeated unasked, a phrase that loops, and markup read aloud."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rapidfuzz import fuzz

from linesim.judges.checks import Scope, not_judged, quoted, rule
from linesim.judges.transcripts import transcripts_of
from linesim.judges.voice import stored_findings, voice_checks
from linesim.language.dialogue_acts import (
    asks_again,
    asks_for_detail,
    invites_repeat,
    is_open_question,
    is_request,
    offers_menu,
    only_acknowledges,
)
from linesim.language.fillers import announces_wait
from linesim.language.likeness import differs_only_slightly
from linesim.language.sentences import plain_words
from linesim.language.spoken_markup import SpokenMarkup, find_logged_markup, find_spoken_markup
from linesim.language.tables import without_wording
from linesim.language.words import contains, words
from linesim.record.call import CallRecord, Check
from linesim.record.findings import Finding
from linesim.record.turn import Turn

_STUCK_LINES = 3
_SAME_LINE = 85
_SAME_REPLY, _SAME_WORD = 85, 65
_STUCK = "the agent is stuck in one state, or falls back to one reply after an error"


class _Exchange(NamedTuple):
    line: str
    reply: Turn


@rule("delivery", needs={"audio", "transcript"})
def delivery(record: CallRecord) -> Iterator[Check]:
    # Markup in a platform's transcript may never have been read aloud.
    markup = _markup(record) if record.is_transcribed_by_linesim and record.listened else ()
    findings = [*stored_findings(record, "delivery"), *_stuck_replies(record), *markup]
    unknown = without_wording(record.golden.language)
    may_be_right = unknown and all(finding.kind == "repeated" for finding in findings)
    for check in voice_checks(record, "delivery", findings, "no reply was repeated, looped or held markup"):
        if may_be_right and check.verdict == "broken":
            doubt = (
                f'It may be a filler or a request to repeat, which linesim does not know in "{unknown[0]}"'
            )
            yield not_judged(f"{check.reason}. {doubt}").as_check("delivery", check.step)
        else:
            yield check


def _stuck_replies(record: CallRecord) -> Iterator[Finding]:
    """Yield a finding where one reply follows three different lines, with no other reply between them."""
    for run in _runs_of_one_reply(record):
        if not _may_rightly_recur(record, run):
            reply = run[-1].reply
            steps = ", ".join(str(each.reply.step) for each in run[:-1])
            reason = (
                f"the agent gave the same reply to {len(run)} different lines "
                f"(steps {steps} and {reply.step}): {quoted(reply.text or '')}"
            )
            yield Finding(
                kind="repeated", at_ms=reply.start_ms, step=reply.step, reason=reason, usual_cause=_STUCK
            )


def _runs_of_one_reply(record: CallRecord) -> Iterator[list[_Exchange]]:
    """Yield the first exchanges of each run. They leave out the lines that an agent may answer as it did before."""
    prompts = {(turn.step, turn.attempt): turn for turn in record.turns_of("caller") if turn.takes_floor}
    run: list[_Exchange] = []
    for reply in record.turns_of("agent"):
        if run and not _is_same_reply(run[0].reply.text or "", reply.text or "", record.golden.main_language):
            run = []
        prompt = prompts.get((reply.step, reply.attempt))
        if (
            prompt is None
            or not reply.text
            or len(run) == _STUCK_LINES
            or not _is_new_line(record, prompt, run)
        ):
            continue
        run.append(_Exchange(prompt.text or "", reply))
        if len(run) == _STUCK_LINES and not _is_expected(record, run):
            yield run


def _is_new_line(record: CallRecord, prompt: Turn, run: Sequence[_Exchange]) -> bool:
    if (
        prompt.kind not in ("say", "play", "answer")
        or prompt.over_agent
        or prompt.cut_short
        or not prompt.text
    ):
        return False
    if not all(step.reply for step in record.golden.input[prompt.step - 1 : prompt.step]):
        return False
    line = plain_words(prompt.text)
    return not invites_repeat(prompt.text) and all(
        fuzz.token_set_ratio(line, plain_words(each.line)) < _SAME_LINE for each in run
    )


def _is_same_reply(first: str, second: str, language: str) -> bool:
    """Allow for a recogniser's slips, but not for another number, day or name in the same sentence."""
    these, those = ([word.text for word in words(text, language)] for text in (first, second))
    if fuzz.ratio(" ".join(these), " ".join(those)) < _SAME_REPLY:
        return False
    only_these, only_those = set(these) - set(those), set(those) - set(these)
    if any(word[0].isdigit() or word.endswith("day") for word in only_these | only_those):
        return False
    ours = "".join(word for word in these if word in only_these)
    theirs = "".join(word for word in those if word in only_those)
    return (
        max(len(ours), len(theirs)) <= 3
        or fuzz.ratio(ours, theirs) >= _SAME_WORD
        or differs_only_slightly(ours, theirs, language)
    )


def _is_expected(record: CallRecord, run: Sequence[_Exchange]) -> bool:
    """Return whether the golden asks for this reply to most of the lines, as a test of refusals does."""
    expected = 0
    for _, reply in run:
        for step in record.golden.input[reply.step - 1 : reply.step]:
            terms = [spelling for term in (*step.expect.says, *step.expect.says_any) for spelling in term]
            language = record.golden.main_language
            expected += any(contains(reply.text or "", term, language) for term in terms)
    return expected >= len(run) - 1


def _may_rightly_recur(record: CallRecord, run: Sequence[_Exchange]) -> bool:
    text, line = run[0].reply.text or "", record.line.asked
    if asks_again(text):
        # A real caller's line may be noisy.
        return record.imported is not None or line.snr_db is not None or line.damages_packets
    if only_acknowledges(text):
        return sum(is_open_question(each.line) for each in run) < len(run) - 1
    if asks_for_detail(text) and not _ignores_requests(run):
        return True  # The agent may still be owed an answer.
    return offers_menu(text) or announces_wait(text)


def _ignores_requests(run: Sequence[_Exchange]) -> bool:
    """Return whether most of the lines are questions, or each is a question or a request."""
    others = [each.line for each in run if "?" not in each.line]
    return len(others) <= 1 or all(map(is_request, others))


def _markup(record: CallRecord) -> Iterator[Finding]:
    """Yield one finding for each turn with markup, unless the agent only reads back what the caller said."""
    dictated = {
        each.usual_cause for turn in record.turns_of("caller") for each in find_spoken_markup(turn.text or "")
    }
    for turn in record.turns_of("agent"):
        if found := next(
            (each for each in _markup_in(record, turn) if each[1].usual_cause not in dictated), None
        ):
            at_ms, markup = found
            reason = f"the agent read out text that was not meant for speech: {quoted(markup.words)}"
            yield Finding(
                kind="markup", at_ms=at_ms, step=turn.step, reason=reason, usual_cause=markup.usual_cause
            )


def _markup_in(record: CallRecord, turn: Turn) -> Iterator[tuple[int, SpokenMarkup]]:
    """Yield each piece of markup with the start of its phrase. The log only explains words that were heard."""
    events = Scope(record, record.golden.expect, turn.step).events("said") or []
    logged = [event.text or "" for event in events]
    starts = [phrase.start_ms for phrase in turn.phrases or []]
    for transcript in transcripts_of(record, turn):
        parts = list(zip(starts, transcript.parts, strict=False)) if len(transcript.parts) > 1 else []
        for at_ms, text in [*parts, (turn.start_ms, transcript.text)]:
            for markup in (*find_spoken_markup(text), *find_logged_markup(text, logged)):
                yield at_ms, markup

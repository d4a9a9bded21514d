"""Decides which retries to place for a failed call, and what cause their records show."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Protocol

from rapidfuzz.distance import Levenshtein

from linesim.formatting import format_moment
from linesim.judges import hearing
from linesim.judges.checks import Rule, quoted, scopes
from linesim.language.words import contains, words
from linesim.line.conditions import Line
from linesim.record.blame import Blame, BlameCause, Retry
from linesim.record.call import CallRecord, Check, CheckCause, Verdict
from linesim.record.pins import has_pins

Explanation = tuple[BlameCause, str]


_PARTS = {
    "noise": ("snr_db", "noise"),
    "packet loss": ("packet_loss", "loss_burst"),
    "jitter and delay": ("jitter_ms", "delay_ms"),
    "outages": ("outage_ms", "outage_every_ms"),
    "the capture": ("capture", "capture_stream", "capture_start_ms"),
    "echo": ("echo_db", "echo_delay_ms"),
    "the codec": ("codec",),
    "the handset": ("handset",),
}

_OWN_CAUSES: dict[CheckCause | None, BlameCause] = {
    "clock": "clock",
    "recogniser": "recogniser",
    "voice": "voice",
    "persona": "persona",
}

_NOT_OF_HEARING = ("completed", "audio", "delivery")
_REPLAYS, _CLEAN_TRIES = 3, 2
_LATE_MS = 20


def on_any_line(clean: CallRecord, written: CallRecord | None) -> Explanation:
    """Explain a call that breaks on a clean line too."""
    misheard, unclear, hides_hearing = misheard_steps(clean), unclear_steps(clean), not shows_hearing(clean)
    doubtful = hearing.doubtful_steps(clean)
    if step := min(misheard - doubtful, default=None):
        return "ears", f"it mishears step {step} even on a clean line, where our reference listener does not"
    if step := min(misheard, default=None):
        return _unsure(clean, step, f"it mishears step {step} even on a clean line")
    ours = unclear if hides_hearing and may_be_mishearing(clean) else lost_steps(clean)
    if step := min(ours, default=None):
        return "voice", f"even on a clean line, we hear step {step} as {_reference(clean, step)}. Reword it"
    if hides_hearing and may_be_mishearing(clean) and written is not None and written.verdict == "held":
        if step := min(doubtful, default=None):
            return _unsure(clean, step, "it holds in text, and breaks on a clean line")
        return "ears", "it holds in text, and breaks on clear speech. Its log would show what it heard"
    is_heard = not hides_hearing and not hearing.doubtful_steps(clean, by_agent=True)
    heard = ", having heard every step" if is_heard else ""
    return "logic", f"it breaks on a clean line too{heard}: {first_reason(clean)}"


def on_this_line(failure: CallRecord, clean: CallRecord) -> Explanation:
    """Explain a call that holds on a clean line, by the first step that was lost: the rest may follow from it.

    The reference listener counts only for the steps that it understands on a clean line.
    """
    garbled = _garbled_steps(failure) - hearing.doubtful_steps(clean)
    unclear, always_unclear = unclear_steps(failure) | garbled, unclear_steps(clean)
    step = min(lost_steps(failure) if shows_hearing(failure) else unclear - always_unclear, default=None)
    doubtful = hearing.doubtful_steps(failure)
    if step is None and (unproven := doubtful & hearing.doubtful_steps(failure, by_agent=True)):
        return _unsure(failure, min(unproven), "it holds on a clean line")
    if step is None:
        return (
            "ears",
            "the steps got through, and it holds on a clean line: this one disturbs its speech recognition",
        )
    if step not in unclear and step in misheard_steps(failure):
        if step in doubtful:
            return _unsure(failure, step, f"it mishears step {step} on this line")
        return (
            "ears",
            f"our reference listener understood step {step} from the same audio, and the agent did not",
        )
    if step in always_unclear or (shows_hearing(failure) and step not in misheard_steps(failure)):
        return "unknown", f"it is its recogniser or the line: ours misses step {step} even on a clean line"
    return (
        "line",
        f"our reference listener could not make out step {step} either: {_reference(failure, step)}",
    )


def _garbled_steps(record: CallRecord) -> set[int]:
    """Return the steps that the reference listener half heard with a word error rate of 100% or more.

    So many wrong words match a few of a short step's by chance.
    """
    garbled, doubtful = set(), hearing.doubtful_steps(record)
    for step, turn in {turn.step: turn for turn in record.turns_of("caller")}.items():
        said, heard = (
            [word.text for word in words(text or "", record.golden.main_language)]
            for text in (turn.text, turn.reference)
        )
        if step in doubtful and said and heard and Levenshtein.distance(said, heard) >= len(said):
            garbled.add(step)
    return garbled


def _unsure(record: CallRecord, step: int, seen: str) -> Explanation:
    """Blame nobody for a step that the reference listener did not really understand either."""
    turn = next((turn for turn in reversed(record.turns_of("caller")) if turn.step == step), None)
    if turn is None or turn.reference is None:
        return "unknown", f"{seen}, but our reference listener has no transcript of step {step}"
    heard = quoted(turn.reference) if turn.reference else "nothing"
    return "unknown", (
        f"{seen}, but our reference listener heard step {step} as {heard}, so the agent's hearing may not be "
        f"at fault. Listen at {format_moment(turn.start_ms)}"
    )


def unheard_terms(call: CallRecord, written: CallRecord | None) -> Iterator[tuple[list[str], str]]:
    """Yield the terms that the agent may have said though we did not hear them, each with its sentence."""
    if not broken_judges(call) <= {"says", "says_any"}:
        return
    logged = [event.text or "" for event in call.log.of("said")] if call.log else []
    meant = logged or [turn.text or "" for turn in (written.turns_of("agent") if written else ())]
    for scope in scopes(call):
        heard = " ".join(turn.text or "" for turn in scope.replies())
        for term in (*scope.expect.says, list(chain(*scope.expect.says_any))):
            sentences = [
                each for each in meant or [f"I said {word}." for word in term] if has_term(call, each, term)
            ]
            if heard and sentences and not has_term(call, heard, term):
                yield term, sentences[0]


def has_term(call: CallRecord, text: str, term: list[str]) -> bool:
    return any(contains(text, spelling, call.golden.main_language) for spelling in term)


def _reference(record: CallRecord, step: int) -> str:
    turn = record.turn("caller", step)
    is_unclear = step in unclear_steps(record) | _garbled_steps(record)
    text = turn and (turn.reference if is_unclear else turn.clean_reference)
    return quoted(text) if text else "nothing"


def own_cause(checks: Iterable[Check]) -> Explanation | None:
    for check in checks:
        if check.verdict == "not_judged" and check.decides and (cause := _OWN_CAUSES.get(check.cause)):
            return cause, check.reason
    return None


def _checks_of(judge: Rule, record: CallRecord) -> list[Check]:
    """Return a judge of hearing's checks. Masked PINs all read the same, so such a call keeps those that it has."""
    if has_pins(record):
        return [check for check in record.checks if check.judge == judge.name]
    return list(judge(record))


def _steps_broken(judge: Rule, record: CallRecord) -> set[int]:
    """Ask the judge itself, since the evaluator withholds what held in a call that did not finish."""
    checks = _checks_of(judge, record) if record.mode == "spoken" else ()
    return {check.step for check in checks if check.verdict == "broken" and check.step is not None}


def misheard_steps(record: CallRecord) -> set[int]:
    return _steps_broken(hearing.heard, record)


def lost_steps(record: CallRecord) -> set[int]:
    """Return the steps that the agent misheard, and those that our own recogniser lost too on a clean line."""
    checks = _checks_of(hearing.heard, record) if record.mode == "spoken" else ()
    return {
        check.step for check in checks if check.step and (check.verdict == "broken" or check.cause == "voice")
    }


def unclear_steps(record: CallRecord) -> set[int]:
    return _steps_broken(hearing.intelligible, record)


def broken_judges(record: CallRecord) -> set[str]:
    return {check.judge for check in record.checks if check.decides and check.verdict == "broken"}


def may_be_mishearing(record: CallRecord) -> bool:
    """Return whether what broke could follow from a mishearing, as a slow, spoiled or missing reply does not."""
    return any(not judge.endswith("_ms") and judge not in _NOT_OF_HEARING for judge in broken_judges(record))


def first_reason(record: CallRecord) -> str:
    return next(
        (each.reason for each in record.checks if each.decides and each.verdict == record.verdict), ""
    )


def shows_hearing(record: CallRecord) -> bool:
    """Return whether the agent's log tells what it heard."""
    return any(
        check.verdict in ("held", "broken") or check.cause == "voice" for check in hearing.heard(record)
    )


def impairments(line: Line) -> dict[str, Line]:
    """Return each impairment by itself, on a line that is otherwise clean."""
    alone = {
        name: Line(**{field: getattr(line, field) for field in fields}) for name, fields in _PARTS.items()
    }
    return {name: each for name, each in alone.items() if each.describe() != Line().describe()}


class Retries(Protocol):
    """The experiments that a diagnosis can ask for."""

    async def on_line(self, line: Line) -> CallRecord:
        """Place the call again on that line, with the same seed."""

    async def as_usual_caller(self) -> CallRecord | None:
        """Place the call on a clean line in the usual voice and pace, or return None if it had those."""

    async def in_text(self) -> CallRecord | None:
        """Place the call again in text, or return None if the agent takes no text."""

    async def read_back(self, sentence: str) -> str:
        """Return what our recogniser makes of the sentence, said clearly in a second voice."""


def is_explicable(call_verdict: Verdict, checks: Iterable[Check]) -> bool:
    return call_verdict == "broken" or (call_verdict == "not_judged" and own_cause(checks) is not None)


def max_retries(record: CallRecord, line: Line) -> int:
    if record.verdict != "broken":
        return 0
    parts = len(impairments(line))
    if record.mode != "spoken":
        return _REPLAYS
    as_usual_caller = 0 if record.pace is None else 1
    return _REPLAYS + 1 + as_usual_caller + (_CLEAN_TRIES if parts else 0) + (parts if parts > 1 else 0)


class Diagnosis:
    """Finds the cause of one failure."""

    def __init__(self, record: CallRecord, line: Line, retries: Retries) -> None:
        self._record, self._line, self._retries = record, line, retries
        self._tried: list[Retry] = []
        self._breaking_impairments: list[str] = []

    async def run(self) -> Blame:
        record = self._record
        doubt = own_cause(record.checks) if record.verdict == "not_judged" else None
        cause, reason = doubt or await self._find()
        return Blame(
            call=record.id,
            name=record.name,
            cause=cause,
            reason=reason,
            impairments=self._breaking_impairments,
            retrials=self._tried,
        )

    async def _find(self) -> Explanation:
        replays = await self._replays()
        broken = [replay for replay in replays if replay.verdict == "broken"]
        held = sum(replay.verdict == "held" for replay in replays)
        if held and not (lost_steps(self._record) and len(broken) > held):
            return self._by_chance(held, len(broken))
        if not broken:
            return "unknown", f"no replay could be judged: {first_reason(replays[-1])}"
        if self._record.mode == "written":
            return "logic", "it breaks every time, in text"
        written = self._note("written", await self._retries.in_text())
        # Where it misheard, that broke this call whatever else is wrong, and a clean line tells more.
        if written and broken_judges(written) & broken_judges(self._record) and not lost_steps(self._record):
            return "logic", f"it breaks in text too, with no line at all: {first_reason(written)}"
        failure = self._record if self._record.listened else broken[0]
        clean = await self._clean() if impairments(self._line) else failure
        if clean.verdict == "broken":
            return await self._on_any_line(clean, written)
        if clean.verdict != "held":
            reason = f"on a clean line it was not judged: {first_reason(clean)}"
            return own_cause(clean.checks) or ("unknown", reason)
        await self._take_line_apart()
        return on_this_line(failure, clean)

    async def _replays(self) -> list[CallRecord]:
        """Place the same call again. One that holds shows chance, unless words were misheard, perhaps narrowly."""
        replays: list[CallRecord] = []
        while len(replays) < _REPLAYS and (
            lost_steps(self._record) or all(r.verdict != "held" for r in replays)
        ):
            replays.append(await self._again("the same again", self._line))
        return replays

    def _by_chance(self, held: int, broken: int) -> Explanation:
        record = self._record
        same = "with the same noise and losses" if record.mode == "spoken" else "again"
        late_ms = max(
            [record.line.delivered.send_late_p99_ms or 0, *(stall.late_ms for stall in record.stalls)]
        )
        if late_ms > _LATE_MS and not broken:
            return "clock", f"our packets left up to {late_ms:.0f} ms late. Sent on time, the same call holds"
        return "chance", f"placed {same}, it held in {held} of {held + broken} tries"

    async def _clean(self) -> CallRecord:
        for _ in range(_CLEAN_TRIES):
            if (clean := await self._again("a clean line", Line())).verdict != "not_judged":
                break
        return clean

    async def _take_line_apart(self) -> None:
        parts = impairments(self._line)
        for name, line in parts.items():
            if len(parts) == 1 or (await self._again(f"only {name}", line, name)).verdict == "broken":
                self._breaking_impairments.append(name)

    async def _on_any_line(self, clean: CallRecord, written: CallRecord | None) -> Explanation:
        for term, sentence in unheard_terms(clean, written):
            if not has_term(clean, back := await self._retries.read_back(sentence), term):
                reason = f"it misses {quoted(term[0])} in a clear voice too, and writes {quoted(back)}"
                return "recogniser", reason
        cause, reason = on_any_line(clean, written)
        if cause == "logic" and self._record.pace is not None:
            usual = self._note("the usual voice and pace", await self._retries.as_usual_caller())
            if usual is not None and usual.verdict == "held":
                return (
                    "ears",
                    "on a clean line it breaks for this caller, and holds in the usual voice and pace",
                )
        return cause, reason

    async def _again(self, what: str, line: Line, impairment: str | None = None) -> CallRecord:
        record = await self._retries.on_line(line)
        self._note(what, record, impairment)
        return record

    def _note(self, what: str, record: CallRecord | None, impairment: str | None = None) -> CallRecord | None:
        if record is not None and record.verdict != "skipped":
            self._tried.append(
                Retry(what=what, verdict=record.verdict, call=record.id, impairment=impairment)
            )
        return record

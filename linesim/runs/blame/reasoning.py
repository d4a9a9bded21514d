"""The order of the retrials, and what follows from each."""

from collections.abc import Iterable
from typing import Protocol

from linesim.judges.checks import quoted
from linesim.line.conditions import Line
from linesim.record.blame import Blame, Retrial
from linesim.record.call import CallRecord, Check, Verdict
from linesim.runs.blame.impairments import impairments
from linesim.runs.blame.signs import (
    Finding,
    broken_judges,
    first_reason,
    has_term,
    misheard_steps,
    on_any_line,
    on_this_line,
    own_doubt,
    unheard_terms,
)

_REPLAYS, _CLEAN_TRIES = 3, 2
_LATE_MS = 20


class Lab(Protocol):
    async def again(self, line: Line) -> CallRecord:
        """The call as it was made, with the same chance, on that line."""

    async def written(self) -> CallRecord | None:
        """None if the agent takes no written calls."""

    async def read_back(self, sentence: str) -> str:
        """What our recogniser makes of it, said clearly in a second voice."""


def is_explicable(call_verdict: Verdict, checks: Iterable[Check]) -> bool:
    return call_verdict == "broken" or (call_verdict == "not_judged" and own_doubt(checks) is not None)


def most_calls(record: CallRecord, line: Line) -> int:
    if record.verdict != "broken":
        return 0
    parts = len(impairments(line))
    return _REPLAYS + (record.mode == "spoken") * (1 + _CLEAN_TRIES * bool(parts) + parts * (parts > 1))


class Inquest:
    def __init__(self, record: CallRecord, line: Line, lab: Lab) -> None:
        self._record, self._line, self._lab = record, line, lab
        self._retrials: list[Retrial] = []
        self._guilty: list[str] = []

    async def hold(self) -> Blame:
        record = self._record
        doubt = own_doubt(record.checks) if record.verdict == "not_judged" else None
        cause, reason = doubt or await self._find()
        return Blame(
            call=record.id,
            name=record.name,
            cause=cause,
            reason=reason,
            impairments=self._guilty,
            retrials=self._retrials,
        )

    async def _find(self) -> Finding:
        replays = await self._replays()
        broken = [replay for replay in replays if replay.verdict == "broken"]
        held = sum(replay.verdict == "held" for replay in replays)
        if held and not (misheard_steps(self._record) and len(broken) > held):
            return self._by_chance(held, len(broken))
        if not broken:
            return "unknown", f"no replay could be judged: {first_reason(replays[-1])}"
        if self._record.mode == "written":
            return "logic", "it breaks every time, in writing"
        written = self._note("written", await self._lab.written())
        # Where it misheard, that broke this call whatever else is wrong, and a clean line tells more.
        if (
            written
            and broken_judges(written) & broken_judges(self._record)
            and not misheard_steps(self._record)
        ):
            return "logic", f"it breaks in writing too, with no line at all: {first_reason(written)}"
        failure = self._record if self._record.listened else broken[0]
        clean = await self._clean() if impairments(self._line) else failure
        if clean.verdict == "broken":
            return await self._on_any_line(clean, written)
        if clean.verdict != "held":
            return own_doubt(clean.checks) or (
                "unknown",
                f"on a clean line it was not judged: {first_reason(clean)}",
            )
        await self._take_line_apart()
        return on_this_line(failure, clean)

    async def _replays(self) -> list[CallRecord]:
        """One that holds is enough to show chance, unless words were misheard, which may be by a hair."""
        replays: list[CallRecord] = []
        while len(replays) < _REPLAYS and (
            misheard_steps(self._record) or all(r.verdict != "held" for r in replays)
        ):
            replays.append(await self._again("the same again", self._line))
        return replays

    def _by_chance(self, held: int, broken: int) -> Finding:
        record, same = (
            self._record,
            "with the same noise and losses" if self._record.mode == "spoken" else "again",
        )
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
            if len(parts) == 1 or (await self._again(f"only {name}", line)).verdict == "broken":
                self._guilty.append(name)

    async def _on_any_line(self, clean: CallRecord, written: CallRecord | None) -> Finding:
        for term, sentence in unheard_terms(clean, written):
            if not has_term(clean, back := await self._lab.read_back(sentence), term):
                return (
                    "recogniser",
                    f"it misses {quoted(term[0])} in a clear voice too, and writes {quoted(back)}",
                )
        return on_any_line(clean, written)

    async def _again(self, what: str, line: Line) -> CallRecord:
        record = await self._lab.again(line)
        self._note(what, record)
        return record

    def _note(self, what: str, record: CallRecord | None) -> CallRecord | None:
        if record is not None and record.verdict != "skipped":
            self._retrials.append(Retrial(what=what, verdict=record.verdict, call=record.id))
        return record

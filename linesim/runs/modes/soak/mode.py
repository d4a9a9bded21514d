"""Carries a soak out: dials, keeps the books, and tells how it goes.

Which recordings a soak keeps. It is settled before a call's record is stored, so none points at a deleted file.
"""

import asyncio
import contextlib
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from linesim.config.project import Project
from linesim.config.soak import SoakSettings
from linesim.errors import LinesimError
from linesim.judges.completion import fail_refused_call
from linesim.judges.evaluator import Evaluator
from linesim.record.call import CallRecord
from linesim.record.events import Event
from linesim.record.run import Run
from linesim.record.soak import KeptAudio, SoakSummary
from linesim.record.writer import Ledger, keeping
from linesim.runs.call import Desk, Planned
from linesim.runs.modes.soak.dialler import CaseRotation, Dialler
from linesim.runs.modes.soak.tally import CallConditions, SoakTally, is_unlistened
from linesim.runs.modes.soak.verdict import conclude, list_call
from linesim.runs.replay import Unrecorded, replay_arguments

_FOR_OTHERS = 0.25  # of the budget, at most: the rest waits for failures

_TELL_EVERY_S, _TELL_UNCHANGED_EVERY_S, _FILL_EVERY_S = 1, 10, 10

Replay = Callable[[CallRecord], str | None]


class RecordingBudget:
    def __init__(self, folder: Path, settings: SoakSettings) -> None:
        self._folder, self._share, self._budget = folder, settings.keep_audio, settings.disk_budget
        self._for_others = self._budget * (1 if settings.keep_audio == 1 else _FOR_OTHERS)
        self._of_others = 0
        self._owed = 1.0 if self._share else 0.0
        self.kept = KeptAudio()

    def settle(self, record: CallRecord) -> None:
        if record.recording is None:
            return
        path = self._folder / record.recording
        with contextlib.suppress(OSError):
            if not self._keeps(record, path.stat().st_size):
                path.unlink()
                record.recording = None

    def _keeps(self, record: CallRecord, size: int) -> bool:
        kept, fits = self.kept, self.kept.size_bytes + size <= self._budget
        if record.verdict == "broken":
            kept.failures, kept.failures_dropped = kept.failures + fits, kept.failures_dropped + (not fits)
        else:
            doubted = record.verdict == "not_judged" and not is_unlistened(record)
            fits = (doubted or self._is_sampled()) and fits and self._of_others + size <= self._for_others
            kept.others, self._of_others = kept.others + fits, self._of_others + size * fits
        kept.size_bytes += size * fits
        return fits

    def _is_sampled(self) -> bool:
        """The sample thins out once it has used half its room, so that the end of a long soak is in it too."""
        sampled = self._owed >= 1 - 1e-9
        room = 1 - self._of_others / max(self._for_others, 1)
        self._owed += (1 if self._share == 1 else self._share * min(2 * room, 1)) - sampled
        return sampled


def replayer(project: Project, given: Unrecorded | None = None) -> Replay:
    def command(record: CallRecord) -> str | None:
        with contextlib.suppress(LinesimError):
            return shlex.join(
                map(project.secrets.redact, ["linesim", *replay_arguments(project, record, given)])
            )
        return None

    return command


async def soak(
    run: Run,
    planned: Sequence[Planned],
    desk: Desk,
    settings: SoakSettings,
    on_call: Callable[[CallRecord], None],
    replay: Replay | None = None,
) -> Run:
    """`planned` has one call for each cell of the mix. Returns the run without its calls, which are in its folder."""
    run.kind, run.soak = "soak", SoakSummary(settings=settings, cap=settings.cap)
    replay = replay or replayer(Project.open(desk.jury.folder))
    async with keeping(run, desk, settings.cap if settings.duration is None else None) as ledger:
        await _Soak(run.soak, planned, desk, ledger, replay, on_call).carry_out()
    return run


@dataclass(frozen=True)
class _SoakJury(Evaluator):
    """It has the last word on a record before that is stored, so it also settles what becomes of the audio."""

    audio: RecordingBudget = field(kw_only=True)

    async def judge(self, record: CallRecord) -> None:
        await super().judge(record)
        fail_refused_call(record)
        self.audio.settle(record)


class _Soak:
    def __init__(
        self,
        summary: SoakSummary,
        planned: Sequence[Planned],
        desk: Desk,
        ledger: Ledger,
        replay: Replay,
        on_call: Callable[[CallRecord], None],
    ) -> None:
        self._summary, self._desk, self._ledger = summary, desk, ledger
        self._replay, self._on_call = replay, on_call
        seed, settings = ledger.run.seed, summary.settings
        self._tally = SoakTally(each.cell for each in planned)
        audio = RecordingBudget(desk.store.folder, settings)
        strict = replace(desk, jury=_SoakJury(**vars(desk.jury), audio=audio))
        self._dialler = Dialler(CaseRotation(planned, seed), seed, settings, strict, self._keep)
        summary.load, summary.audio = self._dialler.load, audio.kept
        ledger.conclude = lambda run: conclude(run, summary, self._tally)

    async def carry_out(self) -> None:
        telling = asyncio.create_task(self._keep_telling())
        try:
            self._summary.ended = await self._dialler.carry_out()
        finally:
            telling.cancel()
            self._summary.given_up, self._summary.uncalled = self._dialler.given_up, self._dialler.uncalled
        self._tell()

    def _keep(self, record: CallRecord, moment: CallConditions) -> None:
        replay = self._replay(record)
        self._ledger.add(record, round(moment.at_s * 1000))
        self._tally.add(record, moment, replay)
        list_call(self._desk.store.folder, record, moment, replay)
        self._on_call(record)

    async def _keep_telling(self) -> None:
        told, told_at_s, filled_at_s = None, 0.0, 0.0
        while True:
            dialler = self._dialler
            state = dialler.placed, dialler.live, self._tally.total.calls
            if state != told or dialler.elapsed_s >= told_at_s + _TELL_UNCHANGED_EVERY_S:
                told, told_at_s = state, dialler.elapsed_s
                self._tell()
            if dialler.elapsed_s >= filled_at_s + _FILL_EVERY_S:  # for those who read run.json meanwhile
                filled_at_s = dialler.elapsed_s
                self._tally.fill(self._summary)
            await asyncio.sleep(_TELL_EVERY_S)

    def _tell(self) -> None:
        dialler, total, load = self._dialler, self._tally.total, self._dialler.load
        facts = {name: getattr(total, name) for name in ("held", "broken", "not_judged", "unlistened")}
        facts |= {"placed": dialler.placed, "live": dialler.live, "cap": self._summary.cap}
        facts |= {"elapsed_s": round(dialler.elapsed_s, 1), "duration_s": self._summary.settings.duration}
        facts |= {"missed": load.missed, "waited_for_judging_s": round(load.waited_for_judging_s, 1)}
        self._desk.tell(Event("", "soak", None, facts | total.rate()))

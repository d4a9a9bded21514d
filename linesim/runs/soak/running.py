"""Carries a soak out: dials, keeps the books, and tells how it goes."""

import asyncio
import contextlib
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from linesim.config.project import Project
from linesim.config.soak import SoakSettings
from linesim.errors import LinesimError
from linesim.judges.course import blame_refusal
from linesim.judges.jury import Jury
from linesim.record.call import CallRecord
from linesim.record.events import Event
from linesim.record.run import Run
from linesim.record.soak import SoakSummary
from linesim.runs.call import Desk, Planned
from linesim.runs.ledger import Ledger, keeping
from linesim.runs.replay import Unrecorded, replay_arguments
from linesim.runs.soak.audio import AudioKeeper
from linesim.runs.soak.dialler import Dialler
from linesim.runs.soak.listing import list_call
from linesim.runs.soak.mix import Mix
from linesim.runs.soak.moment import Moment
from linesim.runs.soak.tally import Tally
from linesim.runs.soak.verdict import conclude

_TELL_EVERY_S, _TELL_UNCHANGED_EVERY_S, _FILL_EVERY_S = 1, 10, 10

Replay = Callable[[CallRecord], str | None]


def replayer(project: Project, given: Unrecorded | None = None) -> Replay:
    def command(record: CallRecord) -> str | None:
        with contextlib.suppress(LinesimError):
            return shlex.join(
                map(project.secrets.strike, ["linesim", *replay_arguments(project, record, given)])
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
class _SoakJury(Jury):
    """It has the last word on a record before that is stored, so it also settles what becomes of the audio."""

    audio: AudioKeeper = field(kw_only=True)

    async def judge(self, record: CallRecord) -> None:
        await super().judge(record)
        blame_refusal(record)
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
        self._tally = Tally(each.cell for each in planned)
        audio = AudioKeeper(desk.store.folder, settings)
        strict = replace(desk, jury=_SoakJury(**vars(desk.jury), audio=audio))
        self._dialler = Dialler(Mix(planned, seed), seed, settings, strict, self._keep)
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

    def _keep(self, record: CallRecord, moment: Moment) -> None:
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

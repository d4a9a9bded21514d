"""Carries out a soak: plans its cases, counts its calls, keeps some recordings and reports its progress."""

import asyncio
import contextlib
import os
import secrets
import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from linesim.config.project import Project
from linesim.config.soak import SoakSettings, parse_levels
from linesim.config.spec import RunSpec
from linesim.errors import LinesimError
from linesim.formatting import format_call_rate, format_duration
from linesim.judges.completion import fail_refused_call
from linesim.line.conditions import Line
from linesim.record.call import CallRecord
from linesim.record.events import Event
from linesim.record.soak import KeptAudio, SoakSummary
from linesim.runs.agents import choose_agent, is_demo
from linesim.runs.cases import Planner
from linesim.runs.modes.soak.dialler import Dialler
from linesim.runs.modes.soak.observations import LoadObservations
from linesim.runs.modes.soak.tally import CallConditions, SoakTally, is_unlistened
from linesim.runs.modes.soak.verdict import conclude, list_call, reasons_it_cannot_hold
from linesim.runs.plan import Notice, plan_run
from linesim.runs.replay import replay_arguments
from linesim.runs.runner import Runner, Workload, choose_concurrency
from linesim.scenarios.load import LoadedGolden
from linesim.transports.text import is_text_address

_REPORT_EVERY_S, _REPORT_UNCHANGED_EVERY_S, _SUMMARISE_EVERY_S = 1, 10, 10
_SHARE_FOR_OTHERS = 0.25  # Calls that did not fail take at most this share of the disk budget.
_TRANSCRIBED_AT_ONCE = 3  # Two cores can transcribe about so many calls as fast as they are placed.
_USUAL_CALL_S = 30


class SoakMode:
    """Dials round the goldens, personas, lines and agents until the cap or the duration is reached."""

    def __init__(self, spec: RunSpec, project: Project, goldens: Sequence[LoadedGolden]) -> None:
        settings = self.settings = spec.soak or SoakSettings()
        spec = spec.with_defaults(seed=secrets.randbelow(10**9), iterations=1)
        is_set = "concurrency" in spec.settings or project.config.run.concurrency is not None
        if settings.concurrency or settings.is_load_test or (settings.rate is not None and not is_set):
            spec = spec.changed(
                settings=spec.settings | {"concurrency": min(settings.most_at_once, settings.cap)}
            )
        notices = [Notice("Cap", describe_cap(settings))]
        if not spec.voice and (reason := _reason_for_voice(project, spec)):
            spec = spec.changed(voice=True)
            notices.append(Notice("Note", f"{reason}, so --voice is on"))
        has_sample = "recognise" in spec.settings or "recognise" in project.config.run.model_fields_set
        if (
            settings.is_load_test
            and spec.voice
            and not has_sample
            and (share := _default_sample(settings)) < 1
        ):
            spec = spec.with_defaults(recognise=share)
            sample = f"{share * 100:g}% of the calls are transcribed (--recognise sets another share)"
            notices.append(Notice("Note", sample))
        plan = plan_run(spec, project, goldens)
        self.plan = replace(plan, notices=[*notices, *plan.notices])

    def prepare(self, planner: Planner) -> Workload:
        plan = self.plan
        cases = planner.cases(plan.goldens)
        names_lines = list(plan.lines) != [Line()]
        for persona in plan.personas:
            lines = None if names_lines else [persona.own_line(plan.project)]
            cases += planner.cases([persona.loaded], persona, lines)
        if self.settings.is_load_test and len({case.key.agent for case in cases}) > 1:
            raise LinesimError(
                "A load test calls one agent, since several would share the load. Give one --agent."
            )
        concurrency = choose_concurrency(plan, planner, self.settings.cap)
        # A concurrency that was asked for stays in the settings even if the cap is under it.
        if (settings := self.settings).over is None:
            update = {"concurrency": max(concurrency, settings.concurrency or 1)}
            settings = self.settings = settings.model_copy(update=update)
        notices = [Notice("Note", reason) for reason in reasons_it_cannot_hold(settings, cases)]
        notices.append(Notice("Calls", f"{describe_pace(settings)}, seed {plan.project.config.run.seed}"))
        return Workload(cases, concurrency, notices, settings.cap if settings.length_s is None else None)

    async def run(self, runner: Runner) -> None:
        await _Soak(runner, self.settings).run()


class _Soak:
    def __init__(self, runner: Runner, settings: SoakSettings) -> None:
        self._runner, cases = runner, runner.workload.cases
        self._summary = runner.writer.run.soak = SoakSummary(settings=settings, cap=settings.cap)
        self._tally = SoakTally(case.key for case in cases)
        self._observations = LoadObservations() if settings.is_load_test else None
        if settings.is_load_test:
            runner.evaluator = replace(runner.evaluator, always_finds_gaps=True)
        self._recordings = RecordingBudget(runner.store.folder, settings)
        self._dialler = Dialler(runner, settings, self._review, self._count)
        self._summary.load, self._summary.audio = self._dialler.load, self._recordings.kept
        runner.writer.conclude = lambda run: conclude(run, self._summary, self._tally, self._observations)
        runner.writer.save()

    async def run(self) -> None:
        reporting = asyncio.create_task(self._keep_reporting())
        try:
            self._summary.ended = await self._dialler.run()
        finally:
            reporting.cancel()
            self._summary.given_up, self._summary.uncalled = self._dialler.given_up, self._dialler.uncalled
        self._report()

    def _review(self, record: CallRecord) -> None:
        fail_refused_call(record)
        self._recordings.keep_or_delete(record)

    def _count(self, record: CallRecord, conditions: CallConditions) -> None:
        replay = self._replay_command(record)
        self._tally.add(record, conditions, replay)
        if self._observations is not None:
            self._observations.add(record, conditions)
        list_call(self._runner.store.folder, record, conditions, replay)

    def _replay_command(self, record: CallRecord) -> str | None:
        plan = self._runner.plan
        project = replace(plan.project, folder=Path(os.path.relpath(plan.project.folder)))
        with contextlib.suppress(LinesimError):
            words = ["linesim", *replay_arguments(project, record, plan.spec, plan.lines)]
            return shlex.join(map(project.secrets.redact, words))
        return None

    async def _keep_reporting(self) -> None:
        dialler, reported, reported_at_s, summarised_at_s = self._dialler, None, 0.0, 0.0
        while True:
            state = dialler.placed, dialler.live, self._tally.total.calls
            if state != reported or dialler.elapsed_s >= reported_at_s + _REPORT_UNCHANGED_EVERY_S:
                reported, reported_at_s = state, dialler.elapsed_s
                self._report()
            if dialler.elapsed_s >= summarised_at_s + _SUMMARISE_EVERY_S:  # Some read run.json meanwhile.
                summarised_at_s = dialler.elapsed_s
                self._tally.fill(self._summary)
            await asyncio.sleep(_REPORT_EVERY_S)

    def _report(self) -> None:
        dialler, total, load = self._dialler, self._tally.total, self._dialler.load
        facts = {name: getattr(total, name) for name in ("held", "broken", "not_judged", "unlistened")}
        facts |= {"placed": dialler.placed, "live": dialler.live, "cap": self._summary.cap}
        facts |= {"elapsed_s": round(dialler.elapsed_s, 1), "duration_s": self._summary.settings.length_s}
        facts |= {"missed": load.missed, "waited_for_judging_s": round(load.waited_for_judging_s, 1)}
        self._runner.emit(Event("", "soak", None, facts | total.rate()))


class RecordingBudget:
    """Decides which recordings a soak keeps, before each record is stored, so that none names a deleted file."""

    def __init__(self, folder: Path, settings: SoakSettings) -> None:
        self._folder, self._share, self._budget = folder, settings.keep_audio, settings.disk_budget
        self._budget_for_others = self._budget * (1 if settings.keep_audio == 1 else _SHARE_FOR_OTHERS)
        self._bytes_of_others = 0
        self._sample_credit = 1.0 if self._share else 0.0
        self.kept = KeptAudio()

    def keep_or_delete(self, record: CallRecord) -> None:
        if record.recording is None:
            return
        path = self._folder / record.recording
        with contextlib.suppress(OSError):
            if self._admit(record, size := path.stat().st_size):
                self.kept.size_bytes += size
            else:
                path.unlink()
                record.recording = None

    def _admit(self, record: CallRecord, size: int) -> bool:
        fits = self.kept.size_bytes + size <= self._budget
        if record.verdict == "broken":
            if fits:
                self.kept.failures += 1
            else:
                self.kept.failures_dropped += 1
            return fits
        is_wanted = (record.verdict == "not_judged" and not is_unlistened(record)) or self._is_sampled()
        if not (is_wanted and fits and self._bytes_of_others + size <= self._budget_for_others):
            return False
        self.kept.others += 1
        self._bytes_of_others += size
        return True

    def _is_sampled(self) -> bool:
        """The sample thins out once it has used half its room, so that the end of a long soak is in it too."""
        if sampled := self._sample_credit >= 1 - 1e-9:
            self._sample_credit -= 1
        room = 1 - self._bytes_of_others / max(self._budget_for_others, 1)
        self._sample_credit += 1 if self._share == 1 else self._share * min(2 * room, 1)
        return sampled


def describe_pace(settings: SoakSettings) -> str:
    pace = f"{settings.most_at_once} at a time"
    if settings.over is None:
        pace = pace if settings.rate is None else f"{format_call_rate(settings.rate)}, at most {pace}"
        return pace + (f", after a ramp of {format_duration(settings.ramp_s)}" if settings.ramp else "")
    text = settings.steps or settings.spike or str(settings.ramp)
    values, is_rate = parse_levels(text, "," if settings.steps else "..")
    levels = [format_call_rate(value) if is_rate else f"{value:.0f}" for value in values]
    shape = f"a {'spike' if settings.spike else 'ramp'} from {levels[0]} to {levels[-1]}"
    shape = f"steps of {', '.join(levels)}" if settings.steps else shape
    over = f"over {format_duration(settings.over)}"
    return f"{shape} {over}, at most {pace}" if is_rate else f"{shape} at a time {over}"


def _default_sample(settings: SoakSettings) -> float:
    """Return the share of a load test's calls that can be transcribed at its peak, to two figures."""
    profile = settings.profile
    at_once = min(profile.peak * _USUAL_CALL_S, settings.most_at_once) if profile.is_rate else profile.peak
    return float(f"{_TRANSCRIBED_AT_ONCE / at_once:.2g}")


def describe_cap(settings: SoakSettings) -> str:
    cap = f"at most {settings.cap:,} {'call' if settings.cap == 1 else 'calls'}"
    duration = "" if settings.length_s is None else f", for up to {format_duration(settings.length_s)}"
    return cap + duration + (" (--max-calls sets another cap)" if settings.max_calls is None else "")


def _reason_for_voice(project: Project, spec: RunSpec) -> str | None:
    """Return why a soak in text cannot be what the user meant, if it cannot."""
    config = project.config

    def takes_only_calls(name: str) -> bool:
        return (
            config.agents[name].written is None
            if name in config.agents
            else ":" in name and not is_text_address(name)
        )

    if not (spec.agents or config.agents or config.default_agent or spec.faults):
        return None  # A promptfoo config may bring its own agents, and those take text.
    names = spec.agents or [choose_agent(project, None)]
    if all(map(takes_only_calls, names)):
        return "the agent takes only real calls"
    if any(fault.startswith("flaky") for fault in spec.faults) and all(
        is_demo(project, name) for name in names
    ):
        return "the fault flaky shows only in real calls"
    return None

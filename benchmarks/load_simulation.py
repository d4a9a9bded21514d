"""Simulated load tests, of agents whose behaviour is known. The real schedule dials, and the real verdict judges."""

import heapq
import math
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

from linesim.config.soak import SHORT_CALL_S, SoakSettings
from linesim.record.call import CallSummary, Check, Stop, Timing, Verdict
from linesim.record.load_test import LoadTest
from linesim.record.soak import SoakSummary
from linesim.record.turn import Turn
from linesim.runs.modes.soak.load_analysis import analyse_load
from linesim.runs.modes.soak.load_verdict import load_verdict
from linesim.runs.modes.soak.machine import Overload
from linesim.runs.modes.soak.observations import LoadObservations
from linesim.runs.modes.soak.schedule import DialSchedule
from linesim.runs.modes.soak.tally import CallConditions

Effect = Callable[[int, float], float]
"""It takes the calls that the agent holds, and the seconds since the start."""

_STARTED = datetime(2026, 1, 1, tzinfo=UTC)
_STEP_MS = ((600, 900, 600), (700, 500, 1400, 600))  # These are the usual latencies of two goldens' steps.
_DRIFT_S = 20


def _none(load: int, at_s: float) -> float:
    return 0


@dataclass(frozen=True)
class SimulatedAgent:
    """An agent, and how linesim fares while it calls that agent."""

    delay_ms: Effect = _none
    refusal_chance: Effect = _none
    silence_chance: Effect = _none
    noise: float = 0.15
    """The deviation of the logarithm of a latency. Half as much again is shared by the replies of a call."""
    outliers: float = 0.01
    """This share of the replies takes up to 3 s more."""
    drift: float = 0.02
    """All latencies wander together by this share, as those of a hosted model do."""
    linesim_late_from: float = math.inf


class _Simulation:
    def __init__(self, agent: SimulatedAgent, settings: SoakSettings, seed: int) -> None:
        self._agent, self._settings, self._random = agent, settings, random.Random(seed)
        self._drifts = [self._random.gauss(0, agent.drift) for _ in range(1000)]
        self._held = 0
        self._at_s = 0.0
        self.observations = LoadObservations()

    def run(self) -> None:
        schedule, length_s = DialSchedule(self._settings), self._settings.length_s or 0
        waking: list[tuple[float, int, Iterator[float]]] = []
        dialled = 0
        while True:
            dial_s = schedule.room_at_s(len(waking), max(schedule.due_s, self._at_s))
            if dial_s < length_s and (not waking or dial_s <= waking[0][0]):
                schedule.take(dial_s)
                dialled += 1
                heapq.heappush(waking, (dial_s, dialled, self._call(dialled)))
            if not waking:
                return
            self._at_s, number, call = heapq.heappop(waking)
            if (wait_s := next(call, None)) is not None:
                heapq.heappush(waking, (self._at_s + wait_s, number, call))

    def _call(self, number: int) -> Iterator[float]:
        agent, chance, start_s = self._agent, self._random, self._at_s
        golden = number % len(_STEP_MS)
        call = CallSummary(
            id=str(number), name=str(golden), agent="a", seed=0, iteration=1, started=_STARTED, listened=False
        )
        is_late = self._held >= agent.linesim_late_from
        if chance.random() < agent.refusal_chance(self._held + 1, start_s):
            self._fail(call, Stop(cause="unreachable", reason="486 Busy Here"))
            yield 0 if self._settings.profile.is_rate else SHORT_CALL_S
        else:
            self._held += 1
            call.answered_ms, call.timing = (
                chance.randint(50, 150),
                Timing(greeting_ms=chance.randint(400, 600)),
            )
            own = chance.gauss(0, agent.noise / 2)
            for step, usual_ms in enumerate(_STEP_MS[golden], 1):
                yield chance.uniform(3, 8)
                is_late |= self._held >= agent.linesim_late_from
                at_ms = round((self._at_s - start_s) * 1000)
                call.turns.append(Turn(speaker="caller", kind="say", step=step, start_ms=at_ms, end_ms=at_ms))
                if chance.random() < agent.silence_chance(self._held, self._at_s):
                    self._fail(call, Stop(cause="silent", reason="no reply", step=step))
                    yield 8
                    break
                latency_ms = self._latency_ms(usual_ms, own)
                at_ms += latency_ms
                call.turns.append(
                    Turn(speaker="agent", step=step, start_ms=at_ms, end_ms=at_ms, latency_ms=latency_ms)
                )
                yield latency_ms / 1000
            yield 2
            self._held -= 1
            call.duration_ms = round((self._at_s - start_s) * 1000)
        self.observations.add(call, CallConditions(start_s, None, overload=Overload(is_late=is_late)))

    def _latency_ms(self, usual_ms: int, own: float) -> int:
        agent, chance = self._agent, self._random
        factor = math.exp(chance.gauss(own + self._drifts[int(self._at_s / _DRIFT_S)], agent.noise))
        outlier_ms = chance.uniform(0, 3000) if chance.random() < agent.outliers else 0
        return round(usual_ms * factor + outlier_ms + agent.delay_ms(self._held, self._at_s))

    @staticmethod
    def _fail(call: CallSummary, stop: Stop) -> None:
        call.verdict, call.stopped = "broken", stop
        call.checks = [Check(judge="completed", verdict="broken", reason=stop.reason, step=stop.step)]


def simulate(agent: SimulatedAgent, settings: SoakSettings, seed: int) -> tuple[Verdict, str, LoadTest]:
    """Return the verdict of one simulated load test, its reason and its figures."""
    simulation = _Simulation(agent, settings, seed)
    simulation.run()
    test = analyse_load(simulation.observations, settings)
    return *load_verdict(SoakSummary(settings=settings, cap=settings.cap, ended="duration"), test, []), test

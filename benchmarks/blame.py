"""How often blame names a cause that was planted.

    python -m benchmarks.blame [CASES_OF_EACH]

The calls are real ones to the demo agent, with real speech and recognition, on the tests' injected clock. Each case
has a seed of its own, and the goldens take turns. A planted fault that fails no call leaves nothing to explain.
"""

import asyncio
import itertools
import re
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from linesim.audio.levels import envelope_dbov, gain
from linesim.audio.samples import Audio
from linesim.config.agent import AgentConfig
from linesim.config.project import Project
from linesim.config.spec import RunSpec
from linesim.demo.server import serve_demo_agent
from linesim.line.conditions import Line
from linesim.record.blame import Blame
from linesim.record.events import Event
from linesim.runs.agents import build_agent
from linesim.runs.cases import SpokenPlanner
from linesim.runs.modes.blame.diagnosis import is_explicable
from linesim.runs.modes.blame.mode import FailedCall, RetryRunner
from linesim.runs.plan import RunPlan
from linesim.scenarios.load import load_goldens
from linesim.speech.engines import DEMO_VOICE
from tests.support import virtual
from tests.support.far_end import VOICES, runner_of, voice
from tests.support.recognition import RECOGNISER

ROOT = Path(__file__).parents[1]
FAIR = Line(snr_db=25, packet_loss=0.02)


@dataclass(frozen=True)
class Plant:
    goldens: tuple[str, ...]
    line: Line = FAIR
    faults: tuple[str, ...] = ()
    log: bool = True
    agent_hears: Callable[[Audio], Audio] = lambda audio: audio
    caller_says: Callable[[Audio], Audio] = lambda audio: audio
    we_write: Callable[[str], str] = lambda text: text
    stall_s: float = 0


def _thrown_by_noise(audio: Audio) -> Audio:
    """A front end that makes any noise 30 dB louder."""
    floor_dbov = np.percentile(envelope_dbov(audio.samples, audio.rate // 50), 10)
    hiss = np.random.default_rng(0).normal(0, gain(floor_dbov + 30), len(audio.samples))
    return Audio(audio.samples + hiss.astype(np.float32), audio.rate)


def _slurred(audio: Audio) -> Audio:
    half = len(audio.samples) // 4
    return Audio(np.concatenate([audio.samples[:half], audio.samples[half:][::-1]]), audio.rate)


def _misspelt(text: str) -> str:
    return re.sub(r"(?i)\b(ten|10|spring)\b", "blue", text)


ORDERS = ("fifteen-rolls", "order-with-correction")
PLANTS = {
    "logic": [Plant(ORDERS, faults=("wrong-outcome",)), Plant(("hours",), faults=("slow",))],
    "ears": [
        Plant(ORDERS, faults=("mishears",)),
        Plant(("hours", *ORDERS), Line(snr_db=22, noise="white", jitter_ms=3), agent_hears=_thrown_by_noise),
    ],
    "line": [Plant(("hours", *ORDERS), Line(snr_db=-3, noise="babble", packet_loss=0.3))],
    "chance": [Plant(("hours", *ORDERS), faults=("flaky=3",))],
    "voice": [Plant(("hours", *ORDERS), caller_says=_slurred)],
    "recogniser": [Plant(("hours", "fifteen-rolls"), log=log, we_write=_misspelt) for log in (False, True)],
    "clock": [Plant(("hours", *ORDERS), stall_s=stall_s) for stall_s in (0.15, 0.4)],
}


def _through(**transcribe: Callable[..., str]) -> SimpleNamespace:
    return SimpleNamespace(name="whisper", **transcribe)


class _Scene:
    """The stage of the planted call and of its retrials."""

    def __init__(self, plant: Plant, folder: Path) -> None:
        self.project, self._plant = Project.open(ROOT), plant
        self.listener = _through(
            transcribe=lambda audio, **how: plant.we_write(RECOGNISER.transcribe(audio, **how))
        )
        self.agents_ears = _through(
            transcribe=lambda audio, **how: RECOGNISER.transcribe(plant.agent_hears(audio), **how)
        )
        caller = SimpleNamespace(name="caller", say=lambda text: plant.caller_says(voice().say(text)))
        self.voices = SimpleNamespace(caller=lambda _: caller, bystander=VOICES.bystander)
        plan = RunPlan(self.project, RunSpec(voice=True, faults=list(plant.faults)))
        self.runner, self.stalls = runner_of(folder, self.listener, self._on_event, plan=plan), False

    def _on_event(self, event: Event) -> None:
        if self.stalls and event.type == "caller_speaks":
            loop = asyncio.get_running_loop()
            for at_ms in range(event.facts["start_ms"], event.facts["end_ms"], 450):
                loop.call_later((at_ms - event.at_ms) / 1000, loop.stall, self._plant.stall_s)


def planted(folder: Path, plant: Plant, golden: str, seed: int) -> Blame | None:
    async def scenario() -> Blame | None:
        scene = _Scene(plant, folder)
        demo = serve_demo_agent(
            "127.0.0.1", {"sip": 0}, folder / "logs", plant.faults, voice(DEMO_VOICE), scene.agents_ears
        )
        runner = scene.runner
        async with demo as served, runner.writing():
            config = AgentConfig(spoken=served.addresses["sip"], log=served.log if plant.log else None)
            agents = {"demo": build_agent(scene.project, "demo", config)}
            runner.planner, scene.stalls = (
                SpokenPlanner(runner.plan, agents, scene.voices),
                bool(plant.stall_s),
            )
            (case,) = runner.planner.cases(
                load_goldens([ROOT / "goldens" / f"{golden}.yaml"]), lines=[plant.line]
            )
            for _ in range(3 if "flaky=3" in plant.faults else 1):
                record = await runner.place(case.with_seed(seed))
            scene.stalls = False
            if not is_explicable(record.verdict, record.checks):
                return None
            return await RetryRunner(runner, FailedCall(record, plant.line)).explain()

    return virtual.run(scenario())


def main(cases: int = 10, *kinds: str) -> None:
    for kind in kinds or PLANTS:
        named, plants = Counter[str](), PLANTS[kind]
        for seed in itertools.islice(itertools.count(), 3 * cases):
            plant = plants[seed % len(plants)]
            with tempfile.TemporaryDirectory() as folder:
                blame = planted(
                    Path(folder), plant, plant.goldens[seed // len(plants) % len(plant.goldens)], seed
                )
            named.update([blame.cause] if blame else [])
            if blame and blame.cause != kind:
                print(f"  seed {seed}, {blame.name}: {blame.cause}, since {blame.reason}")
            if named.total() == cases:
                break
        print(f"{kind}: named in {named[kind]} of {named.total()}, from {seed + 1} calls")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:2]), *sys.argv[2:])

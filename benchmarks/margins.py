"""Whether `margin` brackets the noise and the loss at which a far end is known to fail, and in how many calls.

    python -m benchmarks.margins [FAR_ENDS]

The calls are real ones over loopback, on the tests' injected clock.
"""

import asyncio
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from linesim.audio.levels import SPEECH_DBOV, envelope_dbov
from linesim.clock import now
from linesim.config.spec import RunSpec
from linesim.record.margin import SearchResult
from linesim.record.reader import open_run
from linesim.record.run import Run
from linesim.runs.agents import Agent
from linesim.runs.cases import SpokenPlanner
from linesim.runs.modes.margin.mode import MarginMode
from linesim.runs.modes.margin.scales import LOSS, NOISE
from linesim.runs.modes.margin.search import SearchSpec
from linesim.runs.runner import Workload
from linesim.scenarios.golden import Golden
from linesim.scenarios.load import LoadedGolden
from linesim.userfiles.validation import Document
from tests.support import virtual
from tests.support.far_end import VOICES, FarEnd, answering, project_of, runner_of

GOLDEN = {
    "input": ["What time do you close?"],
    "greeting": False,
    "reply_timeout_ms": 6000,
    "reply_gap_ms": 300,
}
SWEEP = len(NOISE.levels) + len(LOSS.levels)
"""The calls of a full sweep, with only one at each level."""
_LISTENS_S = 7


async def fail_past(snr_db: float, loss: float, far: FarEnd) -> None:
    """It goes by what reaches it: the numbers that are missing, and the level between the caller's words."""
    await asyncio.sleep(_LISTENS_S)
    inbound, track = far.inbound, far.inbound.track
    levels = envelope_dbov(track.take(track.position(now()))[0], track.rate // 50)
    noise_dbov = np.median(levels[-len(levels) // 2 :])
    if SPEECH_DBOV - noise_dbov >= snr_db and inbound.packets_lost <= loss * (
        inbound.packets + inbound.packets_lost
    ):
        await far.say("At ten.")


def search(folder: Path, snr_db: float, loss: float, searches: list[SearchSpec], seed: int = 0) -> Run:
    async def searching() -> None:
        async with answering(partial(fail_past, snr_db, loss)) as target:
            golden = Golden.model_validate({"name": "test", **GOLDEN})
            loaded = LoadedGolden(golden, Document(Path("test.yaml"), {}, {}), ())
            spec = RunSpec(mode="margin", agents=["demo"], line={"noise": "white"}, settings={"seed": seed})
            mode = MarginMode(spec, project_of(), [loaded])
            mode.searches, runner = searches, runner_of(folder, plan=mode.plan)
            runner.planner = SpokenPlanner(mode.plan, {"demo": Agent("demo", target)}, VOICES)
            runner.workload = Workload([], 1)
            await runner.run(mode)

    virtual.run(searching())
    return open_run(folder)


def brackets(found: SearchResult, limit: float) -> bool:
    ends = [end for end in (found.at_least, found.at_most) if end is not None]
    return len(ends) == 2 and min(ends) <= limit <= max(ends)


def main(far_ends: int = 20) -> None:
    chance, rows = np.random.default_rng(0), []
    for number in range(far_ends):
        snr_db, loss = chance.uniform(2, 22), chance.uniform(0.04, 0.2)
        with tempfile.TemporaryDirectory() as folder:
            run = search(
                Path(folder),
                snr_db,
                loss,
                [SearchSpec(scale, 0.8, 16) for scale in (NOISE, LOSS)],
                100 * number,
            )
        noise, lost = run.margins[0].searches
        rows.append((brackets(noise, snr_db), brackets(lost, loss), len(run.calls)))
        print(
            f"{snr_db:4.1f} dB: {noise.at_least}-{noise.at_most}; {loss:5.1%}: {lost.at_least}-{lost.at_most}"
        )
    noises, losses, calls = zip(*rows, strict=True)
    print(f"Of {far_ends}: the noise bracketed in {sum(noises)}, the loss in {sum(losses)}.", end=" ")
    print(f"{np.mean(calls):.1f} calls on average and {max(calls)} at most, against {SWEEP} for a sweep.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

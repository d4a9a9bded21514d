"""Measures how often "who the agent fails" names a caller, on simulated verdicts. It places no call.

python -m benchmarks.callers
"""

from collections.abc import Callable
from datetime import UTC, datetime

import numpy as np

from linesim.record.call import CallSummary
from linesim.record.callers import CallerResult, CallerTally

RUNS, GOLDENS = 1000, 5
_CALL = CallSummary(
    id="", name="", agent="agent", seed=0, iteration=1, started=datetime.fromtimestamp(0, UTC)
)


def simulate(
    draws: np.random.Generator, voices: int, paces: int, iterations: int, extra: Callable[[int], float]
) -> list[CallerResult]:
    """Each golden fails at a rate of its own, up to 30%. `extra` gives the share of the rest that a voice loses."""
    tally = CallerTally()
    for golden, own_rate in enumerate(draws.uniform(0, 0.3, GOLDENS)):
        for voice, pace in np.ndindex(voices, paces):
            case = {"name": f"golden {golden}", "caller_voice": f"voice {voice}", "pace": 1 + pace / 10}
            broken = draws.binomial(iterations, own_rate + (1 - own_rate) * extra(voice))
            for verdict, calls in (("broken", broken), ("held", iterations - broken)):
                call = _CALL.model_copy(update=case | {"verdict": verdict})
                for _ in range(calls):
                    tally.add(call)
    return tally.results({})


def share_named(voices: int, paces: int, iterations: int, extra: float, runs: int = RUNS) -> float:
    """Return the share of runs that name the first voice, which loses `extra`, or with no `extra` name anybody."""
    draws = np.random.default_rng([voices, paces, iterations])
    results = (
        simulate(draws, voices, paces, iterations, lambda voice: 0 if voice else extra) for _ in range(runs)
    )
    return sum(run[0].is_worse if extra else any(each.is_worse for each in run) for run in results) / runs


def main() -> None:
    print("voices  paces  calls a voice  all alike  one voice loses 30% more  60%  all")
    for voices, paces, iterations in ((2, 1, 2), (6, 1, 1), (6, 1, 2), (6, 1, 4), (6, 1, 10)):
        shares = "  ".join(
            f"{share_named(voices, paces, iterations, extra):>7.1%}" for extra in (0, 0.3, 0.6, 1)
        )
        print(f"{voices:>6}  {paces:>5}  {GOLDENS * paces * iterations:>13}  {shares}", flush=True)


if __name__ == "__main__":
    main()

"""How often a load test misses an onset or raises a false alarm, in seeded simulations of agents that are known.

    python -m benchmarks.load_onsets [RUNS_OF_EACH [FIRST_SEED]]

Each run draws its own peak, threshold, size of effect and noise. Seeds under 2,000 were used to develop the finder.
"""

import random
import sys
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from statistics import median

from benchmarks.load_simulation import SimulatedAgent, simulate
from linesim.config.soak import SoakSettings

_CALL_S = 24
_OVER_S = 300

Plant = Callable[[int, float], SimulatedAgent]
"""It takes the threshold in calls at once, and the size of the effect, from 1 to 3."""

SLOWING: dict[str, Plant] = {
    "sudden slowing": lambda limit, size: SimulatedAgent(lambda load, _: 400 * size if load > limit else 0),
    "gradual slowing": lambda limit, size: SimulatedAgent(
        lambda load, _: 900 * size * max(load / limit - 1, 0)
    ),
    "sudden, very noisy": lambda limit, size: SimulatedAgent(
        lambda load, _: 400 * size if load > limit else 0, noise=0.45, outliers=0.05, drift=0.06
    ),
}
FAILING: dict[str, Plant] = {
    "refuses when full": lambda limit, _: SimulatedAgent(refusal_chance=lambda load, _: float(load > limit)),
    "3 to 9% of replies missing": lambda limit, size: SimulatedAgent(
        silence_chance=lambda load, _: 0.03 * size if load > limit else 0.0005
    ),
}
WITHOUT_ONSET: dict[str, Plant] = {
    "healthy": lambda *_: SimulatedAgent(),
    "healthy, very noisy": lambda *_: SimulatedAgent(noise=0.45, outliers=0.05, drift=0.06),
    "fails at any load": lambda _, size: SimulatedAgent(
        refusal_chance=lambda *_: 0.02 * size, silence_chance=lambda *_: 0.005 * size
    ),
    "slows with time": lambda limit, size: SimulatedAgent(lambda _, at_s: 4 * size * max(at_s - limit, 0)),
    "slows only as linesim is late": lambda limit, size: SimulatedAgent(
        lambda load, _: 400 * size if load > limit else 0, linesim_late_from=limit
    ),
}
PROFILES: dict[str, Callable[[int], dict[str, str]]] = {
    "ramp": lambda peak: {"ramp": f"10..{peak}"},
    "rate": lambda peak: {"ramp": f"0.4..{peak / _CALL_S:.2f}/s"},
    "steps": lambda peak: {"steps": ",".join(str(peak * n // 5) for n in range(1, 6))},
    "spike": lambda peak: {"spike": f"{peak // 6}..{peak}"},
}


def measure(name: str, plant: Plant, profile: str, seeds: range) -> tuple[Counter[str], list[float]]:
    """Return counts of what was found, and the error of each onset in calls."""
    counts, errors = Counter[str](), []
    for seed in seeds:
        chance = random.Random(f"{name} {profile} {seed}")
        peak = chance.randint(100, 250)
        limit, agent_seed = round(peak * chance.uniform(0.25, 0.7)), chance.getrandbits(32)
        agent = plant(limit, chance.uniform(1, 3))
        agent = replace(agent, noise=agent.noise * chance.uniform(0.6, 1.4))
        verdict, _, test = simulate(agent, SoakSettings(**PROFILES[profile](peak), over=_OVER_S), agent_seed)
        planted = "latency" if name in SLOWING else "failures" if name in FAILING else None
        counts.update(["runs", verdict])
        for onset in test.onsets:
            if onset.follows == "time":
                counts["put down to time"] += 1
            elif onset.measure != planted:
                counts["false onset, time not ruled out" if onset.may_follow_time else "false onset"] += 1
            elif onset.follows == "calls_at_once":
                errors.append(onset.at - limit)
                counts["found"] += 1
                counts["in interval"] += onset.low <= limit <= onset.high
                counts["within 10"] += abs(onset.at - limit) <= 10
            else:
                counts["put down to rate"] += 1
    return counts, errors


def main(runs: int = 10, first_seed: int = 2000) -> None:
    for name, plant in (SLOWING | FAILING | WITHOUT_ONSET).items():
        total = Counter[str]()
        for profile in PROFILES:
            counts, errors = measure(name, plant, profile, range(first_seed, first_seed + runs))
            total += counts
            sizes = sorted(map(abs, errors))
            error = f"; error median {median(sizes):.0f}, worst {sizes[-1]:.0f} calls" if errors else ""
            print(f"  {profile:>5}: {dict(counts)}{error}")
        print(f"{name}: {dict(total)}", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

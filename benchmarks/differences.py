"""How often `runs diff` flags a slowdown, and how often it raises a false alarm.

    python -m benchmarks.differences

The runs are drawn, not called. Goldens differ in latency from 0.8 to 3 s. A call adds noise with a long tail, is 2 s
late one time in fifty, breaks one time in ten, and has some of its 20 words misheard.
"""

import numpy as np

from linesim.results.comparison import CallOutcome, measure_changes


def drawn(
    chance: np.random.Generator, goldens: int, calls: int, spread_ms: float, slower_ms: float
) -> list[CallOutcome]:
    def call(golden: int, usual_ms: float) -> CallOutcome:
        late_ms = chance.gumbel(0, spread_ms * 6**0.5 / np.pi) + 2000 * (chance.random() < 0.02)
        verdict = "broken" if chance.random() < 0.1 else "held"
        return CallOutcome(golden, verdict, usual_ms + slower_ms + late_ms, chance.binomial(20, 0.08) / 20)

    return [call(*golden) for golden in enumerate(np.linspace(800, 3000, goldens)) for _ in range(calls)]


def alarms(pairs: int, goldens: int, calls: int, spread_ms: float, slower_ms: float) -> float:
    chance = np.random.default_rng(0)
    runs = (
        [drawn(chance, goldens, calls, spread_ms, by_ms) for by_ms in (0, slower_ms)] for _ in range(pairs)
    )
    return float(np.mean([any(change.is_worse for change in measure_changes(*pair)) for pair in runs]))


def main() -> None:
    for goldens, calls in ((7, 1), (7, 3), (1, 10), (7, 30)):
        for spread_ms in (50, 200):
            false, found = (alarms(1000, goldens, calls, spread_ms, slower_ms) for slower_ms in (0, 300))
            print(
                f"{goldens} goldens, {calls:>2} calls each, sd {spread_ms:>3} ms: false {false:.1%}, found {found:.1%}"
            )


if __name__ == "__main__":
    main()

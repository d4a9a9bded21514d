"""Which call comes next, and with which seed."""

import hashlib
import random
from collections.abc import Container, Sequence

from linesim.runs.call import Planned
from linesim.runs.soak.claims import to_be_called

_SEEDS = 2**31
_STRIDE = 1_327_217_885  # odd, so that no seed comes twice


def seed_of(run_seed: int, number: int) -> int:
    first = int.from_bytes(hashlib.sha256(str(run_seed).encode()).digest())
    return (first + number * _STRIDE) % _SEEDS


class Mix:
    """Rounds in which each call comes once. They are shuffled, or a fault of every third call could hit one golden."""

    def __init__(self, planned: Sequence[Planned], seed: int) -> None:
        self._calls = {index: each for index, each in enumerate(planned) if each.iteration == 1}
        self._round: list[int] = []
        self._chance = random.Random(seed)
        self.agents = {each.cell[1] for each in self._calls.values()}
        self.owed = {index for index, each in self._calls.items() if to_be_called(each)}
        """The calls of a round that have not yet been placed once."""

    def take(self, agents: Container[str]) -> tuple[int, Planned]:
        """One of `agents` must be in the mix. The calls to the others miss their turn."""
        while True:
            if not self._round:
                self._round = self._chance.sample(list(self._calls), len(self._calls))
            index = self._round.pop()
            if index in self._calls and self._calls[index].cell[1] in agents:
                return index, self._calls[index]

    def drop(self, index: int) -> None:
        self._calls.pop(index, None)
        self.agents = {each.cell[1] for each in self._calls.values()}

"""Derives all the randomness of a call from its seed, so that a failure can be replayed."""

import hashlib
import json
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class SeededRandom:
    """The source of the random numbers of one call."""

    seed: int = 0
    golden: str = ""
    iteration: int = 1

    def of(self, step: str, stage: str) -> np.random.Generator:
        """Return the generator of one stage of a step. Switching a stage on changes nothing for the others."""
        key = json.dumps([self.seed, self.golden, self.iteration, step, stage]).encode()
        return np.random.Generator(np.random.PCG64(int.from_bytes(hashlib.sha256(key).digest())))

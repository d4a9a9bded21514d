"""All chance in a call comes from here, so that a failure can be replayed."""

import hashlib
import json
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class SeededRandom:
    seed: int = 0
    golden: str = ""
    iteration: int = 1

    def of(self, step: str, stage: str) -> np.random.Generator:
        """Each stage has its own draws, so switching one on changes nothing for the others."""
        key = json.dumps([self.seed, self.golden, self.iteration, step, stage]).encode()
        return np.random.Generator(np.random.PCG64(int.from_bytes(hashlib.sha256(key).digest())))

"""Backs away from an agent that refuses calls, and gives it up if it goes on."""

import math
from collections import deque

IN_A_ROW = 3
PAUSES_S = (1, 2, 4, 8)
"""Before each of the single calls that try whether it is back."""

_REMEMBERED = 4000  # as many as can be dialled and not yet judged


class Refusals:
    """One agent's. Calls are in a row as they were dialled: a refusal is judged far sooner than a whole call."""

    def __init__(self) -> None:
        self.open_at_s = 0.0
        self._dialled = 0
        self._refused: deque[int] = deque(maxlen=_REMEMBERED)
        self._first_trial: int | None = None
        self._trials_refused = self._back_from = 0

    @property
    def given_up(self) -> bool:
        return self._trials_refused == len(PAUSES_S)

    def dial(self, at_s: float) -> int:
        """Returns the call's ticket."""
        ticket, self._dialled = self._dialled, self._dialled + 1
        if self._first_trial is not None:
            tried = self._dialled - self._first_trial
            self.open_at_s = at_s + PAUSES_S[tried] if tried < len(PAUSES_S) else math.inf
        return ticket

    def learn(self, ticket: int, at_s: float, *, refused: bool) -> None:
        if self._first_trial is None:
            if refused and ticket >= self._back_from and self._completes_a_row(ticket):
                self._first_trial, self.open_at_s = self._dialled, at_s + PAUSES_S[0]
        elif ticket >= self._first_trial and refused:
            self._trials_refused += 1
        elif ticket >= self._first_trial:
            self._first_trial, self._trials_refused, self.open_at_s = None, 0, 0.0
            self._back_from = self._dialled

    def _completes_a_row(self, ticket: int) -> bool:
        self._refused.append(ticket)
        firsts = range(ticket - IN_A_ROW + 1, ticket + 1)
        return any(all(each in self._refused for each in range(first, first + IN_A_ROW)) for first in firsts)

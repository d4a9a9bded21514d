"""Values that no two calls of a run share. Each pool hands its values out in an order that derives from the seed."""

import hashlib
import json
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from pydantic import JsonValue

from linesim.errors import LinesimError

_MAX_DIGITS = 15

# In North America, 555-0100 to 555-0199 are kept for fiction in every area.
_AREAS = (
    "201 202 203 205 206 207 208 209 210 212 213 214 215 216 217 218 219 301 302 303 304 305 307 308 309 "
    "310 312 313 314 315 316 317 318 319 401 402 404 405 406 407 408 409 410 412 413 414 415 417 419 501 "
    "502 503 504 505 507 508 509 510 512 513 515 516 517 518 601 602 603 605 606 607 608 609 610 612 614 "
    "615 616 617 618 619 701 702 703 704 706 707 708 712 713 714 715 716 717 718 719 801 802 803 804 805 "
)
_AREA_CODES = _AREAS.split()


@dataclass(frozen=True)
class Pool:
    """The values that one use of a `unique_` function can give."""

    name: str
    """Uses of the same name have the same values."""
    size: int
    value_at: Callable[[int], JsonValue]


class Draw(NamedTuple):
    """A value that one call got, with its index in the pool."""

    index_in_pool: int
    value: JsonValue


class PoolExhausted(LinesimError):
    """Other calls of the run have taken every value of a pool."""


def _numbers(*arguments: Any) -> Pool:
    if len(arguments) != 2 or not all(map(_is_whole, arguments)) or int(arguments[0]) > int(arguments[1]):
        raise ValueError("unique_number takes the least and the most, as in unique_number(100, 999).")
    least, most = map(int, arguments)
    return Pool(f"unique_number({least}, {most})", most - least + 1, lambda index: least + index)


def _digits(*arguments: Any) -> Pool:
    if len(arguments) != 1 or not _is_whole(arguments[0]) or not 1 <= int(arguments[0]) <= _MAX_DIGITS:
        raise ValueError(f"unique_digits takes a length from 1 to {_MAX_DIGITS}, as in unique_digits(6).")
    least = 10 ** (int(arguments[0]) - 1)  # A leading zero would be lost in a backend that stores a number.
    return Pool(f"unique_digits({arguments[0]})", 9 * least, lambda index: str(least + index))


def _phones(*arguments: Any) -> Pool:
    region = [str(each).upper() for each in arguments] or ["US"]
    if region == ["US"]:
        size = 100 * len(_AREA_CODES)
        return Pool(
            "unique_phone()", size, lambda index: f"+1{_AREA_CODES[index // 100]}55501{index % 100:02}"
        )
    if region in (["GB"], ["UK"]):  # Ofcom keeps 07700 900000 to 900999 for drama.
        return Pool("unique_phone('GB')", 1000, lambda index: f"+447700900{index:03}")
    raise ValueError("unique_phone has the fictional numbers of 'US', which is the default, and of 'GB'.")


def _choices(*arguments: Any) -> Pool:
    listed = arguments[0] if len(arguments) == 1 and isinstance(arguments[0], list) else arguments
    choices = list({_identity(each): each for each in listed}.values())
    if not choices:
        raise ValueError("unique_pick has nothing to pick from. Give it values, or a var that is a list.")
    digest = hashlib.sha256(json.dumps(choices).encode()).hexdigest()
    return Pool(f"unique_pick({digest})", len(choices), choices.__getitem__)


POOLS: dict[str, Callable[..., Pool]] = {
    "unique_number": _numbers,
    "unique_digits": _digits,
    "unique_phone": _phones,
    "unique_pick": _choices,
}
"""Each function makes a pool from its arguments, or raises `ValueError`."""


class UniqueValues:
    """Hands out each value once in a run, whichever pools have it."""

    def __init__(self, seed: int, claim: Callable[[str], bool] = lambda name: True) -> None:
        """`claim` returns whether this process is the first to take the value of that name, in a shared run."""
        self._seed, self._claim = seed, claim
        self._taken: set[str] = set()
        self._tried: dict[str, int] = {}

    def reserve(self, draws: Iterable[Draw]) -> None:
        """Keep these values from the calls that draw later."""
        self._taken.update(_identity(draw.value) for draw in draws)

    def keep_to_share(self, number: int, total: int) -> None:
        """From now on, draw only from the share with this number. No value is in two of the `total` shares."""
        self._claim = lambda digest: int(digest, 16) % total == number - 1

    def take(self, pool: Pool) -> Draw:
        first, stride = self._order(pool)
        for tried in range(self._tried.get(pool.name, 0), pool.size):
            self._tried[pool.name] = tried + 1
            index = (first + tried * stride) % pool.size
            name = _identity(value := pool.value_at(index))
            if name not in self._taken and self._claim(hashlib.sha256(name.encode()).hexdigest()):
                self._taken.add(name)
                return Draw(index, value)
        raise PoolExhausted(
            f"other calls of the run have taken all {pool.size:,} of its values. Give it more, or place fewer calls."
        )

    def take_again(self, pool: Pool, index: int) -> Draw:
        """Return the value that an earlier run's call had, and keep it from the calls that draw later."""
        if index >= pool.size:
            raise LinesimError(f"--draws asks for its value number {index}, but it has only {pool.size:,}.")
        self._taken.add(_identity(value := pool.value_at(index)))
        return Draw(index, value)

    def _order(self, pool: Pool) -> tuple[int, int]:
        """Return a first index and a stride with which every index comes once."""
        digest = hashlib.sha256(f"{self._seed} {pool.name}".encode()).digest()
        stride = int.from_bytes(digest[16:]) % pool.size
        while math.gcd(stride, pool.size) != 1:
            stride += 1
        return int.from_bytes(digest[:16]) % pool.size, stride


class CallDraws:
    """The unique values of one call. Each var, and each tag outside the vars, draws once."""

    def __init__(
        self,
        values: UniqueValues,
        made: Iterable[tuple[str, Draw]] = (),
        indexes: Sequence[int] = (),
        earlier: Mapping[str, Draw] | None = None,
    ) -> None:
        """A replay gives the draws that were `made`, or only their `indexes` in the order of drawing.

        The `earlier` draws are made again as far as the golden, which may have changed since, still has them.
        """
        self._values, self._indexes, self._earlier = values, indexes, earlier or {}
        self.made = dict(made)

    def draw(self, key: str, pool: Pool) -> JsonValue:
        if key not in self.made:
            if (count := len(self.made)) < len(self._indexes):
                self.made[key] = self._values.take_again(pool, self._indexes[count])
            elif key in self._earlier and 0 <= self._earlier[key].index_in_pool < pool.size:
                self.made[key] = self._values.take_again(pool, self._earlier[key].index_in_pool)
            else:
                self.made[key] = self._values.take(pool)
        return self.made[key].value


def first_value(key: str, pool: Pool) -> JsonValue:
    """Stand in for `CallDraws.draw` where a template is only checked."""
    return pool.value_at(0)


def _identity(value: JsonValue) -> str:
    return json.dumps(value if isinstance(value, dict | list) else str(value).casefold(), sort_keys=True)


def _is_whole(value: Any) -> bool:
    digits = str(value).removeprefix("-")
    return digits.isdecimal() and len(digits) <= _MAX_DIGITS

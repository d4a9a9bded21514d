"""The headers of session timers (RFC 4028), by which both ends show that a call is still alive."""

from typing import NamedTuple

from linesim.transports.sip.grammar import parse_parameters, seconds, split
from linesim.transports.sip.headers import Field
from linesim.transports.sip.message import Request, Response

EXTENSION = "timer"
MIN_SE_S = 90
USUAL_S = 1800

_SHORTEST_REFRESH_S = 2


class Expiry(NamedTuple):
    interval_s: int
    refresher: str
    """`uac` or `uas`: the sender of the request that set it, or its receiver. Empty if left open."""

    @classmethod
    def of(cls, message: Request | Response) -> "Expiry | None":
        value, *parts = split(message.headers.get("Session-Expires") or "", ";")
        refresher = (dict(parse_parameters(parts)).get("refresher") or "").lower()
        interval_s = seconds(value)
        return cls(interval_s, refresher if refresher in ("uac", "uas") else "") if interval_s else None

    @classmethod
    def granted(cls, request: Request) -> "Expiry | None":
        """Section 9: a far end that does not know of timers cannot be the one to refresh."""
        asked = cls.of(request)
        return asked and asked._replace(refresher=(asked.refresher or "uac") if _knows(request) else "uas")

    @property
    def field(self) -> Field:
        refresher = self.refresher and f";refresher={self.refresher}"
        return "Session-Expires", f"{self.interval_s}{refresher}"

    @property
    def refresh_after_s(self) -> float:
        return max(self.interval_s / 2, _SHORTEST_REFRESH_S)

    @property
    def give_up_after_s(self) -> float:
        """Section 10."""
        interval_s = max(self.interval_s, MIN_SE_S)
        return interval_s - min(32, interval_s / 3)


def too_brief(request: Request) -> bool:
    asked = Expiry.of(request)
    return asked is not None and asked.interval_s < MIN_SE_S and _knows(request)


def granting(request: Request) -> list[Field]:
    """What a 2xx to the request says of its timer."""
    expiry = Expiry.granted(request)
    if expiry is None:
        return []
    return [expiry.field, ("Require", EXTENSION)] if _knows(request) else [expiry.field]


def demanded_s(response: Response, asked_s: int) -> int | None:
    """Section 7.3: the longer interval that a 422 asks for."""
    least_s = seconds(split(response.headers.get("Min-SE") or "", ";")[0]) or 0
    return least_s if response.status == 422 and least_s > asked_s else None


def _knows(request: Request) -> bool:
    options = request.headers.items("Supported") + request.headers.items("Require")
    return EXTENSION in map(str.lower, options)

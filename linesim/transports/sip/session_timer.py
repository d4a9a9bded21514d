"""The headers of session timers (RFC 4028), by which both ends show that a call is still alive."""

from typing import NamedTuple

from linesim.transports.sip.message import SipRequest, SipResponse
from linesim.transports.sip.syntax import HeaderField, parse_parameters, parse_seconds, split_unquoted

OPTION_TAG = "timer"
MIN_SE_S = 90
DEFAULT_INTERVAL_S = 1800

_SHORTEST_REFRESH_S = 2


class SessionExpires(NamedTuple):
    interval_s: int
    refresher: str
    """`uac` or `uas`: the sender of the request that set it, or its receiver. Empty if left open."""

    @classmethod
    def of(cls, message: SipRequest | SipResponse) -> "SessionExpires | None":
        value, *parts = split_unquoted(message.headers.get("Session-Expires") or "", ";")
        refresher = (dict(parse_parameters(parts)).get("refresher") or "").lower()
        interval_s = parse_seconds(value)
        return cls(interval_s, refresher if refresher in ("uac", "uas") else "") if interval_s else None

    @classmethod
    def granted(cls, request: SipRequest) -> "SessionExpires | None":
        """Section 9: a far end that does not know of timers cannot be the one to refresh."""
        asked = cls.of(request)
        return asked and asked._replace(
            refresher=(asked.refresher or "uac") if _supports_timer(request) else "uas"
        )

    @property
    def field(self) -> HeaderField:
        refresher = self.refresher and f";refresher={self.refresher}"
        return "Session-Expires", f"{self.interval_s}{refresher}"

    @property
    def refresh_after_s(self) -> float:
        return max(self.interval_s / 2, _SHORTEST_REFRESH_S)

    @property
    def expires_after_s(self) -> float:
        """Section 10."""
        interval_s = max(self.interval_s, MIN_SE_S)
        return interval_s - min(32, interval_s / 3)


def is_interval_too_small(request: SipRequest) -> bool:
    asked = SessionExpires.of(request)
    return asked is not None and asked.interval_s < MIN_SE_S and _supports_timer(request)


def response_fields(request: SipRequest) -> list[HeaderField]:
    """What a 2xx to the request says of its timer."""
    expiry = SessionExpires.granted(request)
    if expiry is None:
        return []
    return [expiry.field, ("Require", OPTION_TAG)] if _supports_timer(request) else [expiry.field]


def required_interval_s(response: SipResponse, asked_s: int) -> int | None:
    """Section 7.3: the longer interval that a 422 asks for."""
    least_s = parse_seconds(split_unquoted(response.headers.get("Min-SE") or "", ";")[0]) or 0
    return least_s if response.status == 422 and least_s > asked_s else None


def _supports_timer(request: SipRequest) -> bool:
    options = request.headers.items("Supported") + request.headers.items("Require")
    return OPTION_TAG in map(str.lower, options)

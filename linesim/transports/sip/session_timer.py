"""The headers of session timers (RFC 4028), with which both ends show that a call is still alive."""

from typing import NamedTuple

from linesim.transports.sip.message import SipMessage, SipRequest, SipResponse
from linesim.transports.sip.syntax import HeaderField, parse_parameters, parse_seconds, split_unquoted

OPTION_TAG = "timer"
MIN_SE_S = 90
DEFAULT_INTERVAL_S = 1800

_MIN_REFRESH_S = 2


class SessionExpires(NamedTuple):
    """The value of the Session-Expires header."""

    interval_s: int
    refresher: str
    """This is `uac` (the sender of the request), `uas` (its receiver), or empty if not chosen yet."""

    @classmethod
    def parse(cls, message: SipMessage) -> "SessionExpires | None":
        value, *parts = split_unquoted(message.headers.get("Session-Expires") or "", ";")
        refresher = (dict(parse_parameters(parts)).get("refresher") or "").lower()
        interval_s = parse_seconds(value)
        return cls(interval_s, refresher if refresher in ("uac", "uas") else "") if interval_s else None

    @classmethod
    def granted(cls, request: SipRequest) -> "SessionExpires | None":
        """Return what our 2xx grants. A UAC without timer support cannot be the refresher (section 9)."""
        asked = cls.parse(request)
        return asked and asked._replace(
            refresher=(asked.refresher or "uac") if _has_timer(request) else "uas"
        )

    @property
    def field(self) -> HeaderField:
        refresher = f";refresher={self.refresher}" if self.refresher else ""
        return "Session-Expires", f"{self.interval_s}{refresher}"

    @property
    def refresh_after_s(self) -> float:
        return max(self.interval_s / 2, _MIN_REFRESH_S)

    @property
    def expires_after_s(self) -> float:
        """Return how long to wait for a refresh before sending BYE (section 10)."""
        interval_s = max(self.interval_s, MIN_SE_S)
        return interval_s - min(32, interval_s / 3)


def is_interval_too_small(request: SipRequest) -> bool:
    asked = SessionExpires.parse(request)
    return asked is not None and asked.interval_s < MIN_SE_S and _has_timer(request)


def response_fields(request: SipRequest) -> list[HeaderField]:
    """Return the session timer headers for a 2xx to the request."""
    expiry = SessionExpires.granted(request)
    if expiry is None:
        return []
    return [expiry.field, ("Require", OPTION_TAG)] if _has_timer(request) else [expiry.field]


def required_interval_s(response: SipResponse, asked_s: int) -> int | None:
    """Return the longer interval that a 422 response requires, if it is one (section 7.3)."""
    min_se_s = parse_seconds(split_unquoted(response.headers.get("Min-SE") or "", ";")[0]) or 0
    return min_se_s if response.status == 422 and min_se_s > asked_s else None


def _has_timer(request: SipRequest) -> bool:
    options = request.headers.get_list("Supported") + request.headers.get_list("Require")
    return OPTION_TAG in map(str.lower, options)

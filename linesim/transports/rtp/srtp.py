"""SRTP (RFC 3711), with keys that signalling has exchanged."""

import contextlib
import secrets
from dataclasses import dataclass, field

from pylibsrtp import Error, Policy, Session

SUITES = {
    "AES_CM_128_HMAC_SHA1_80": Policy.SRTP_PROFILE_AES128_CM_SHA1_80,
    "AES_CM_128_HMAC_SHA1_32": Policy.SRTP_PROFILE_AES128_CM_SHA1_32,
}
KEY_BYTES = 30  # the master key, and its salt

_REPLAY_WINDOW = 1024
_MAX_SOURCES = 64


@dataclass(frozen=True)
class SrtpKey:
    suite: str
    secret: bytes = field(repr=False)


class SrtpEncrypter:
    """Has a new key of its own. It must see every number, lost or not, to count the roll-overs."""

    def __init__(self, suite: str) -> None:
        self.key = SrtpKey(suite, secrets.token_bytes(KEY_BYTES))
        session = _session(self.key, Policy.SSRC_ANY_OUTBOUND)
        self.rtp, self.rtcp = session.protect, session.protect_rtcp


class SrtpDecrypter:
    """Gives None for whatever is forged, damaged or played again."""

    def __init__(self, key: SrtpKey) -> None:
        self.key = key
        self._session = _session(key, Policy.SSRC_ANY_INBOUND)
        self._sources: dict[bytes, None] = {}

    def open(self, data: bytes, *, control: bool) -> bytes | None:
        try:
            plain = self._session.unprotect_rtcp(data) if control else self._session.unprotect(data)
        except (Error, ValueError):
            return None
        source = plain[4:8] if control else plain[8:12]
        if source not in self._sources:
            self._admit(source)
        return plain

    def _admit(self, source: bytes) -> None:
        """libsrtp keeps a context for every SSRC that it has seen."""
        self._sources[source] = None
        if len(self._sources) > _MAX_SOURCES:
            oldest = next(iter(self._sources))
            del self._sources[oldest]
            with contextlib.suppress(Error):
                self._session.remove_stream(int.from_bytes(oldest))


def _session(key: SrtpKey, direction: int) -> Session:
    policy = Policy(key.secret, direction, srtp_profile=SUITES[key.suite])
    policy.window_size = _REPLAY_WINDOW
    return Session(policy)

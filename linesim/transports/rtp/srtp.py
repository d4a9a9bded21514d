"""SRTP (RFC 3711), with keys that were exchanged in the signalling."""

import contextlib
import secrets
from dataclasses import dataclass, field

from pylibsrtp import Error, Policy, Session

SUITES = {
    "AES_CM_128_HMAC_SHA1_80": Policy.SRTP_PROFILE_AES128_CM_SHA1_80,
    "AES_CM_128_HMAC_SHA1_32": Policy.SRTP_PROFILE_AES128_CM_SHA1_32,
}
_KEY_BYTES = 30  # This is the master key followed by its salt.

_REPLAY_WINDOW = 1024
_MAX_SOURCES = 64


@dataclass(frozen=True)
class SrtpKey:
    """A master key and salt, with the name of their crypto suite."""

    suite: str
    secret: bytes = field(repr=False)


class SrtpEncrypter:
    """Encrypts with a new random key. It must see every packet, even a lost one, to count rollovers."""

    def __init__(self, suite: str) -> None:
        self.key = SrtpKey(suite, secrets.token_bytes(_KEY_BYTES))
        session = _session(self.key, Policy.SSRC_ANY_OUTBOUND)
        self.rtp, self.rtcp = session.protect, session.protect_rtcp


class SrtpDecrypter:
    """Decrypts the far end's packets."""

    def __init__(self, key: SrtpKey) -> None:
        self.key = key
        self._session = _session(key, Policy.SSRC_ANY_INBOUND)
        self._sources: dict[bytes, None] = {}

    def decrypt(self, data: bytes, *, control: bool) -> bytes | None:
        """Return None for a packet that is forged, damaged or replayed."""
        try:
            plain = self._session.unprotect_rtcp(data) if control else self._session.unprotect(data)
        except (Error, ValueError):
            return None
        source = plain[4:8] if control else plain[8:12]
        if source not in self._sources:
            self._track_source(source)
        return plain

    def _track_source(self, source: bytes) -> None:
        """Evict the oldest SSRC when there are too many, since libsrtp keeps a context for each."""
        self._sources[source] = None
        if len(self._sources) > _MAX_SOURCES:
            oldest = next(iter(self._sources))
            del self._sources[oldest]
            with contextlib.suppress(Error):
                self._session.remove_stream(int.from_bytes(oldest))


def _session(key: SrtpKey, direction: int) -> Session:
    policy = Policy(key.secret, direction, srtp_profile=SUITES[key.suite])
    policy.window_size = _REPLAY_WINDOW
    # A packet that was encrypted ahead may be discarded unsent, and its number is then used again.
    policy.allow_repeat_tx = direction == Policy.SSRC_ANY_OUTBOUND
    return Session(policy)

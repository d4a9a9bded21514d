"""Encrypts RTP between a member and the voice server, which is a separate layer from DAVE's."""

from nacl.exceptions import CryptoError
from nacl.secret import Aead

from linesim.transports.rtp.packet import HEADER, RtpPacket

MODE = "aead_xchacha20_poly1305_rtpsize"
"""Discord has every client and every voice server support this mode."""
KEY_BYTES = Aead.KEY_SIZE

_COUNTER_BYTES = 4
_HAS_EXTENSION, _CSRC_COUNT = 0x10, 0x0F


class TransportCipher:
    """The header is authenticated and left readable. The nonce is a counter, which follows the ciphertext."""

    def __init__(self, key: bytes) -> None:
        self._aead = Aead(key)
        self._counter = 0

    def encrypt(self, packet: RtpPacket) -> bytes:
        header, counter = bytes(packet)[: HEADER.size], self._counter.to_bytes(_COUNTER_BYTES)
        self._counter += 1
        return header + self._aead.encrypt(packet.payload, header, _nonce(counter)).ciphertext + counter

    def decrypt(self, data: bytes) -> RtpPacket | None:
        """Return None if the datagram is not an RTP packet that was encrypted with this key."""
        if len(data) < HEADER.size + Aead.MACBYTES + _COUNTER_BYTES:
            return None
        # The first word of a header extension is readable, and the rest of it is encrypted.
        size = HEADER.size + 4 * (data[0] & _CSRC_COUNT) + (4 if data[0] & _HAS_EXTENSION else 0)
        header, ciphertext, counter = data[:size], data[size:-_COUNTER_BYTES], data[-_COUNTER_BYTES:]
        if len(ciphertext) < Aead.MACBYTES:
            return None
        try:
            return RtpPacket.parse(header + self._aead.decrypt(ciphertext, header, _nonce(counter)))
        except CryptoError:
            return None


def _nonce(counter: bytes) -> bytes:
    return counter.ljust(Aead.NONCE_SIZE, b"\0")

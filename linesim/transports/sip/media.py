"""A call's audio: an RTP stream, aimed where the offer and the answer say."""

from linesim.line.codecs import Codec
from linesim.line.packets import Packet
from linesim.transports.connection import Inbound
from linesim.transports.rtp.stream import RtpStream
from linesim.transports.sip import negotiation
from linesim.transports.sip.negotiation import Agreement, NoAgreement
from linesim.transports.sip.network import within_reach


class MediaLeg:
    def __init__(self, host: str, inbound: Inbound) -> None:
        """Raises `OSError`."""
        self.agreement: Agreement | None = None
        self._host = host
        self._stream = RtpStream(host, inbound)
        self._offered: dict[int, Codec] = {}
        self._sending = False

    def offer(self, preferred: Codec) -> bytes:
        """RFC 3264, section 5.1: we listen from now on, since a greeting can overtake the answer."""
        self._offered = negotiation.codecs_to_offer(preferred)
        self._stream.aim(None, self._offered)
        return bytes(negotiation.offer(self._host, self._stream.port, self._offered))

    def ignore_until_answered(self) -> None:
        self._stream.aim(None, {})

    def take_answer(self, sdp: bytes) -> None:
        """Raises `NoAgreement`."""
        self._start(check_reach(negotiation.agree(sdp, self._offered), self._host))

    def answer(self, offer: Agreement) -> bytes:
        self._start(offer)
        return bytes(negotiation.answer(self._host, self._stream.port, offer))

    def send(self, packet: Packet) -> None:
        if self._sending:
            self._stream.send(packet)

    def stop_sending(self) -> None:
        """Receiving goes on, for the last packets that a BYE overtook."""
        self._sending = False

    def close(self) -> None:
        self.stop_sending()
        self._stream.close()

    def _start(self, agreement: Agreement) -> None:
        self.agreement, self._sending = agreement, True
        # The stream sends each codec with the last of its payload types, so the preferred one goes last.
        others = {kind: codec for kind, codec in self._offered.items() if kind not in agreement.codecs}
        self._stream.aim(agreement.remote, others | dict(reversed(list(agreement.codecs.items()))))


def check_reach(agreement: Agreement, local_host: str) -> Agreement:
    """Audio that could never leave this machine would look like an agent that does not listen."""
    remote_host = agreement.remote[0]
    if not within_reach(local_host, remote_host):
        raise NoAgreement(
            f"it wants audio sent to {remote_host}, which cannot be reached from {local_host}. "
            "Call it at that address, or have it name the one that it was called at."
        )
    return agreement

"""Symmetric RTP (RFC 4961, RFC 7362): behind NAT, a far end is where it sends from, whatever its SDP says."""

Address = tuple[str, int]

_IN_FLIGHT_S = 0.5


class Latch:
    def __init__(self) -> None:
        self.destination: Address | None = None
        self.held: Address | None = None
        """The one source that is listened to, or None while the next valid one will be taken."""
        self._named: Address | None = None
        self._former: Address | None = None
        self._former_until = 0.0

    def expect(self, named: Address | None, moment: float) -> None:
        """The far end has said where it listens. After the first time, it may also send from somewhere new."""
        if named is None:
            return
        if self._named is not None:
            self._former, self._former_until = self.held or self._former, moment + _IN_FLIGHT_S
            self.held = None
        if self.held is None and named != self._named:
            self.destination = named
        self._named = named

    def admits(self, source: Address) -> bool:
        """The address in the SDP always wins, so that a stray that came first cannot keep the agent out."""
        return self.held is None or source in (self.held, self._named)

    def take(self, source: Address, moment: float) -> None:
        """An admitted source sent a valid packet. One that was on its way before a move proves nothing."""
        if source != self._former or source == self._named or moment >= self._former_until:
            self.held = self.destination = source

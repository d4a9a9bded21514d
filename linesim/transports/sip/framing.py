"""Finding the messages in a stream (RFC 3261, section 18.3)."""

from collections.abc import Iterator

from linesim.transports.sip.grammar import SipSyntaxError, number
from linesim.transports.sip.message import HEAD_END, MAX_MESSAGE_BYTES, parse_head


class Framer:
    def __init__(self) -> None:
        self._waiting = b""
        self._length: int | None = None
        """Of the first message, once its head is whole."""

    def feed(self, data: bytes) -> Iterator[bytes]:
        """Raises `SipSyntaxError` once the stream has lost its sense, which it cannot regain."""
        self._waiting += data
        while (length := self._length or self._measure()) and length <= len(self._waiting):
            message, self._waiting, self._length = self._waiting[:length], self._waiting[length:], None
            yield message

    def _measure(self) -> int | None:
        self._waiting = self._waiting.lstrip(b"\r\n")  # keep-alives
        end = HEAD_END.search(self._waiting, 0, MAX_MESSAGE_BYTES)
        if end is not None:
            start_line, headers, _ = parse_head(self._waiting[: end.end()])
            if "SIP/2.0" not in start_line.upper():
                raise SipSyntaxError("it is another protocol")
            stated = headers.get("Content-Length") or "0"
            self._length = end.end() + number(stated, "the Content-Length", MAX_MESSAGE_BYTES - end.end())
        elif len(self._waiting) >= MAX_MESSAGE_BYTES:
            raise SipSyntaxError(f"a message is longer than {MAX_MESSAGE_BYTES} bytes")
        return self._length

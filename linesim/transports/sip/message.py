"""SIP requests and responses (RFC 3261, section 7), and their framing on a stream (section 18.3)."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from linesim.transports.sip.syntax import (
    TOKEN,
    UNSENDABLE,
    WHITESPACE,
    CSeq,
    HeaderField,
    Headers,
    NameAddr,
    SipSyntaxError,
    Via,
    is_uri,
    parse_number,
    printable,
)

MAX_MESSAGE_BYTES = 16_384
_MAX_HEADERS = 128
SDP_TYPE = "application/sdp"

_LINE_END = re.compile(r"\r?\n")
_HEAD_END = re.compile(rb"\r?\n\r?\n")
_STATUS_LINE = re.compile(r"SIP/2\.0 ([1-6][0-9][0-9])(?: (.*))?", re.IGNORECASE)
_REQUEST_LINE = re.compile(r"([^ ]+) ([^ ]+) SIP/2\.0", re.IGNORECASE)

_PHRASES = {
    100: "Trying",
    180: "Ringing",
    200: "OK",
    202: "Accepted",
    400: "Bad Request",
    415: "Unsupported Media Type",
    420: "Bad Extension",
    422: "Session Interval Too Small",
    480: "Temporarily Unavailable",
    481: "Call/Transaction Does Not Exist",
    482: "Loop Detected",
    486: "Busy Here",
    487: "Request Terminated",
    488: "Not Acceptable Here",
    491: "Request Pending",
    500: "Server Internal Error",
    501: "Not Implemented",
    503: "Service Unavailable",
}


@dataclass(frozen=True, kw_only=True)
class _Message:
    headers: Headers
    """Content-Length is left out, because it is computed from the body."""
    body: bytes = b""

    @cached_property
    def via(self) -> Via:
        """Return the topmost Via."""
        return Via.parse(next(iter(self.headers.get_list("Via")), ""))

    @cached_property
    def from_(self) -> NameAddr:
        return NameAddr.parse(self.headers.get_one("From"))

    @cached_property
    def to(self) -> NameAddr:
        return NameAddr.parse(self.headers.get_one("To"))

    @cached_property
    def call_id(self) -> str:
        return self.headers.get_one("Call-ID")

    @cached_property
    def cseq(self) -> CSeq:
        return CSeq.parse(self.headers.get_one("CSeq"))

    @property
    def content_type(self) -> str:
        return (self.headers.get("Content-Type") or SDP_TYPE).partition(";")[0].strip().lower()

    @property
    def sdp(self) -> bytes:
        """Return the body if it is SDP, and otherwise nothing."""
        return self.body if self.content_type == SDP_TYPE else b""

    def _serialise(self, start_line: str) -> bytes:
        fields = (*self.headers, ("Content-Length", len(self.body)))
        lines = [start_line, *(f"{name}: {value}" for name, value in fields), "", ""]
        return "\r\n".join(lines).encode(errors="surrogateescape") + self.body


@dataclass(frozen=True)
class SipRequest(_Message):
    """A SIP request. `bytes()` serialises it."""

    method: str
    uri: str

    def __post_init__(self) -> None:
        if not TOKEN.fullmatch(self.method) or not is_uri(self.uri):
            raise SipSyntaxError(f'"{printable(f"{self.method} {self.uri}")}" is not a method and a URI')

    def __bytes__(self) -> bytes:
        return self._serialise(f"{self.method} {self.uri} SIP/2.0")


@dataclass(frozen=True)
class SipResponse(_Message):
    """A SIP response. `bytes()` serialises it."""

    status: int
    phrase: str

    def __post_init__(self) -> None:
        if found := UNSENDABLE.search(self.phrase):
            raise SipSyntaxError(f"the reason phrase holds the character {found[0]!a}")

    def __bytes__(self) -> bytes:
        return self._serialise(f"SIP/2.0 {self.status} {self.phrase}")


SipMessage = SipRequest | SipResponse


class StreamFramer:
    """Splits the bytes of a TCP or TLS connection into messages."""

    def __init__(self) -> None:
        self._buffer = b""
        self._length: int | None = None
        """This is the length of the first message, once all its headers have arrived."""

    def feed(self, data: bytes) -> Iterator[bytes]:
        """Yield each complete message. After a `SipSyntaxError` the stream cannot be resynchronised."""
        self._buffer += data
        while (length := self._length or self._message_length()) and length <= len(self._buffer):
            message, self._buffer, self._length = self._buffer[:length], self._buffer[length:], None
            yield message

    def _message_length(self) -> int | None:
        self._buffer = self._buffer.lstrip(b"\r\n")  # These are keep-alives.
        end = _HEAD_END.search(self._buffer, 0, MAX_MESSAGE_BYTES)
        if end is not None:
            start_line, headers, _ = parse_head(self._buffer[: end.end()])
            if "SIP/2.0" not in start_line.upper():
                raise SipSyntaxError("it is another protocol")
            content_length = headers.get("Content-Length") or "0"
            self._length = end.end() + parse_number(
                content_length, "the Content-Length", MAX_MESSAGE_BYTES - end.end()
            )
        elif len(self._buffer) >= MAX_MESSAGE_BYTES:
            raise SipSyntaxError(f"a message is longer than {MAX_MESSAGE_BYTES} bytes")
        return self._length


def parse_message(data: bytes) -> SipMessage:
    """Parse one whole message. The mandatory headers are checked here, so reading them later never raises."""
    start_line, headers, rest = parse_head(data)
    message = _parse_start_line(start_line, headers.without("Content-Length"), _extract_body(headers, rest))
    for required in ("via", "from_", "to", "call_id", "cseq"):
        getattr(message, required)
    if isinstance(message, SipRequest) and message.cseq.method != message.method:
        raise SipSyntaxError("the CSeq names another method")
    return message


def parse_head(data: bytes) -> tuple[str, Headers, bytes]:
    """Return the start line, the header fields and the remaining bytes, without interpreting them."""
    if len(data) > MAX_MESSAGE_BYTES:
        raise SipSyntaxError(f"the message is longer than {MAX_MESSAGE_BYTES} bytes")
    parts = _HEAD_END.split(data.lstrip(b"\r\n"), maxsplit=1)
    if len(parts) != 2:
        raise SipSyntaxError("no empty line ends the headers")
    start_line, *lines = _LINE_END.split(parts[0].decode(errors="surrogateescape"))
    unfolded = _unfold(lines)
    if len(unfolded) > _MAX_HEADERS:
        raise SipSyntaxError(f"there are more than {_MAX_HEADERS} headers")
    return start_line, Headers(tuple(map(_parse_field, unfolded))), parts[1]


def build_response(
    request: Headers, status: int, fields: Iterable[HeaderField] = (), sdp: bytes = b"", tag: str = ""
) -> SipResponse:
    """Build a response (section 8.2.6.2) from bare headers, so that a malformed request can get one too."""
    copied = [("Via", via) for via in request.get_list("Via")]
    for name in ("From", "To", "Call-ID", "CSeq"):
        suffix = f";tag={tag}" if tag and name == "To" else ""
        copied += [(name, value + suffix) for value in request.get_all(name)[:1]]
    return SipResponse(status, _PHRASES[status], headers=with_content_type((*copied, *fields), sdp), body=sdp)


def with_content_type(fields: Iterable[HeaderField], body: bytes) -> Headers:
    """Declare the body to be SDP, unless the fields give another Content-Type."""
    headers = Headers(tuple(fields))
    if body and not headers.get("Content-Type"):
        return Headers((*headers, ("Content-Type", SDP_TYPE)))
    return headers


def _parse_start_line(line: str, headers: Headers, body: bytes) -> SipMessage:
    if match := _STATUS_LINE.fullmatch(line):
        return SipResponse(int(match[1]), match[2] or "", headers=headers, body=body)
    if match := _REQUEST_LINE.fullmatch(line):
        return SipRequest(match[1], match[2], headers=headers, body=body)
    raise SipSyntaxError(f'"{printable(line)}" starts neither a request nor a response')


def _extract_body(headers: Headers, rest: bytes) -> bytes:
    """Drop the bytes beyond Content-Length, and raise if the body is shorter than that (section 18.3)."""
    if headers.get("Content-Length") is None:
        return rest
    return rest[: parse_number(headers.get_one("Content-Length"), "the Content-Length", len(rest))]


def _unfold(lines: list[str]) -> list[str]:
    folded: list[list[str]] = []
    for line in lines:
        if not (folded and line.startswith((" ", "\t"))):
            folded.append([])
        folded[-1].append(line.strip(WHITESPACE))
    return [" ".join(parts) for parts in folded]


def _parse_field(line: str) -> HeaderField:
    name, colon, value = line.partition(":")
    if not colon:
        raise SipSyntaxError(f'"{printable(line)}" is not a header')
    return name.strip(WHITESPACE), value.strip(WHITESPACE)

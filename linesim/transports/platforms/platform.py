"""What each platform's file implements: where its socket is, and what its messages mean."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, ClassVar
from urllib.parse import parse_qsl, urlsplit

from linesim.errors import LinesimError
from linesim.httpclient import redact_url
from linesim.line.codecs import Codec
from linesim.line.network import WireFormat
from linesim.transports import web
from linesim.transports.agent_log.in_call import InCallLog
from linesim.transports.agent_log.parse import dig, load_json
from linesim.transports.agent_log.sources import LogSource
from linesim.transports.connection import CallFailed, Inbound, Target
from linesim.transports.websocket.address import SOCKET_SCHEMES, WEBHOOK_SCHEMES, headers_for, normalise_url
from linesim.transports.websocket.link import CloseReason
from linesim.transports.websocket.redaction import TraceRedactor
from linesim.transports.websocket.signals import ServiceFailure, Signal, StreamMessage

_NAME = re.compile(r"\w[\w.:/@-]{0,199}", re.ASCII)
_ERROR_TEXT_PATHS = (
    ("error", "message"),
    ("detail", "message"),
    ("message",),
    ("err_msg",),
    ("detail",),
    ("error",),
)
_MAX_ERROR_LENGTH = 300
_SHORTEST_TOKEN = 12


@dataclass(frozen=True)
class SocketRequest:
    """Where to open the WebSocket."""

    url: str
    headers: dict[str, str] = field(default_factory=dict)
    secrets: tuple[str, ...] = ()
    """Tokens that were issued for this call, and must reach no record."""


def merge_fields(message: dict[str, Any], extra: dict[str, Any]) -> dict[str, Any]:
    """Return the message with the user's `extra_body` laid over it. Tables are merged at every depth."""
    merged = dict(message)
    for key, value in extra.items():
        is_nested = isinstance(value, dict) and isinstance(message.get(key), dict)
        merged[key] = merge_fields(message[key], value) if is_nested else value
    return merged


class Platform(ABC):
    """One call's side of a platform's protocol. It is a `Serializer`, and never touches the socket.

    `write(StreamStart())` gives the opening messages, and the call is answered once `read` gives `StreamStart`.
    """

    scheme: ClassVar[str]
    title: ClassVar[str]
    """The platform's name in messages, such as "OpenAI"."""
    key_variables: ClassVar[tuple[str, ...]] = ()
    """The variables that may hold its key. The first that is set is used, unless the agent has `api_key`."""
    url_variable: ClassVar[str | None] = None
    default_url: ClassVar[str] = ""
    other_variables: ClassVar[tuple[str, ...]] = ()
    hosted: ClassVar[bool] = True
    """Whether a paid service runs the socket. A connection that breaks is then not the agent's fault."""
    takes_prompt: ClassVar[bool] = False
    takes_variables: ClassVar[bool] = False
    """Whether it sends `Target.parameters`, as the variables of the call."""
    confirms_start: ClassVar[bool] = True
    """If this is false, the call is answered as soon as the socket is open."""
    plays_out: ClassVar[bool] = False
    """Whether the agent's hang-up waits for its queued audio, which the platform may think has played."""
    sends_json_as_binary: ClassVar[bool] = False

    wire: WireFormat
    """It must be right once the call is answered."""
    receive_codec: Codec

    def __init__(self, target: Target) -> None:
        """Raise `LinesimError` for a bad address, setting or key. This does no I/O."""
        self.target = target

    @property
    def key_variable(self) -> str:
        """The variable that the key is read from."""
        return next(
            (name for name in self.key_variables if name in self.target.variables), self.key_variables[0]
        )

    @abstractmethod
    async def locate(self, inbound: Inbound) -> SocketRequest:
        """Return where the socket is, after any request that creates the call. Raise `CallFailed` if that fails."""

    @abstractmethod
    def write(self, signal: Signal) -> list[StreamMessage]:
        """Return the messages for a signal. There are none if the platform cannot express it."""

    @abstractmethod
    def read(self, message: StreamMessage) -> Iterable[Signal]:
        """Return the message's signals, and none for an unknown one. Raise `InvalidMessage` if it is malformed."""

    async def finish(self, inbound: Inbound, log: InCallLog) -> None:
        """End the log, and release whatever `locate` created. This runs once, in any state, and must be quick."""
        log.finish()

    def log_source(self) -> LogSource | None:
        """Return the source of the platform's own record of a call, if the socket shows only part of the log."""
        return None

    def explain_close(self, closed: CloseReason) -> ServiceFailure | None:
        """Return the failure for which the platform closed the socket, or None if the agent ended the call."""
        is_agents = not self.hosted or (closed.hung_up and closed.warning is None)
        if is_agents:
            return None
        return ServiceFailure(f"the connection to {self.title} was lost" if closed.hung_up else closed.reason)

    def explain_status(self, url: str, status: int, body: bytes) -> CallFailed:
        """Explain an HTTP status with which the platform refused the call."""
        if not self.hosted:
            return web.status_failure(url, status)
        said = f"HTTP {status}{self._error_text(body)}"
        if status in (401, 403):
            names = " and ".join(filter(None, [self.key_variable, self.url_variable]))
            return CallFailed(f"{self.title} refused the key ({said}). Check {names}.", "authenticate")
        if status == 402:
            return CallFailed(f"the {self.title} account's quota is spent ({said}). Add credit.", "answer")
        if status == 429:
            advice = "Place fewer calls at once, or check the account's plan."
            return CallFailed(f"{self.title}'s rate limit or quota was reached ({said}). {advice}", "answer")
        if status in (400, 404, 422):
            advice = "Check the address and the agent's settings."
            return CallFailed(f"{self.title} refused the call ({said}). {advice}", "answer")
        return CallFailed(f"{self.title} failed at {redact_url(url)} ({said}).", "answer")

    def redactor(self, *tokens: str) -> TraceRedactor:
        keys = [self.target.variables[name] for name in self.key_variables if name in self.target.variables]
        return TraceRedactor(self.target.settings.model_dump(), self.target.address, values=[*keys, *tokens])

    def read_name(self, example: str) -> str:
        """Return the model or the id that follows the scheme in the address."""
        name = self.target.address.partition(":")[2].strip()
        if not _NAME.fullmatch(name) or ".." in name:
            raise LinesimError(f"The agent's address cannot be called. Write it as {self.scheme}:{example}.")
        return name

    def read_key(self) -> str:
        """Return the key, or raise `UnsetVariable`."""
        key = (self.target.settings.api_key or self.target.require(self.key_variable)).strip()
        if not (key.isascii() and key.isprintable()):
            raise LinesimError(f"The key for {self.title} may hold only printable ASCII, on one line.")
        return key

    def read_optional_key(self) -> str | None:
        """Return None if no key is set and the address is the user's own, since that server may need none."""
        variables = self.target.variables
        is_unset = not self.target.settings.api_key and self.key_variable not in variables
        return None if is_unset and self.url_variable in variables else self.read_key()

    def read_base_url(self, *, socket: bool) -> str:
        """Return the platform's address with no slash at its end, as a WebSocket's URL or as an HTTP one."""
        given = self.target.variables.get(self.url_variable or "", self.default_url)
        try:
            url = normalise_url(given.strip(), SOCKET_SCHEMES + WEBHOOK_SCHEMES).rstrip("/")
        except ValueError as error:
            raise LinesimError(f"{self.url_variable} cannot be used: {error}") from None
        return re.sub("^(http|ws)", "ws" if socket else "http", url)

    def issued_url(self, url: Any, *, socket: bool) -> str:
        """Return a URL from the platform's reply. Raise `CallFailed` if it is less secure than the request was."""
        schemes: tuple[str, ...] = SOCKET_SCHEMES if socket else WEBHOOK_SCHEMES
        if self.read_base_url(socket=False).startswith("https"):
            schemes = ("wss",) if socket else ("https",)
        try:
            return normalise_url(url if isinstance(url, str) else "", schemes)
        except ValueError as error:
            raise CallFailed(f"{self.title} gave no usable address for the call: {error}", "answer") from None

    def issued_socket(self, url: Any) -> SocketRequest:
        """Return the request for a socket that the platform issued. A long value in its query is a token."""
        url = self.issued_url(url, socket=True)
        headers = headers_for(self.target, self.read_base_url(socket=False), url)
        values = (value for _, value in parse_qsl(urlsplit(url).query) if value not in self.target.address)
        return SocketRequest(
            url, dict(headers), tuple(each for each in values if len(each) >= _SHORTEST_TOKEN)
        )

    async def request_json(self, method: str, url: str, **options: Any) -> Any:
        """Send a request with httpx's options. Return the reply's JSON or None, or raise `CallFailed`."""
        reply = await web.request(self.target, method, url, **options)
        if not reply.is_success:
            raise self.explain_status(url, reply.status, reply.body)
        return load_json(reply.body)

    def _error_text(self, body: bytes) -> str:
        data = load_json(body)
        text = next((each for path in _ERROR_TEXT_PATHS if isinstance(each := dig(data, *path), str)), "")
        return f": {self.redactor().text(text[: 4 * _MAX_ERROR_LENGTH])[:_MAX_ERROR_LENGTH]}" if text else ""

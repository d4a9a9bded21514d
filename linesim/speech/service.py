"""The client of a speech service: its address and key, retries within a deadline, and the cause of each failure."""

import asyncio
import json
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple, TypeVar

import httpx

from linesim.config.secrets import REDACTED, Secrets
from linesim.errors import LinesimError
from linesim.httpclient import REQUEST_ERRORS, HttpReply, create_client, fetch, redact_url

T = TypeVar("T")

_RETRY_WAITS_S = (1.0, 3.0, 8.0)
_TIMEOUT_S = 60
_DEADLINE_S = 120
_MAX_REQUESTS_AT_ONCE = 2  # The free plans of ElevenLabs and Cartesia allow no more.
_MAX_JSON_BYTES = 8 << 20
_MAX_AUDIO_BYTES = 64 << 20
_MAX_DETAIL = 200
_QUOTA_CODES = frozenset(("insufficient_quota", "quota_exceeded"))
_CODE_FIELDS = ("code", "type", "status", "error_code")
_TEXT_FIELDS = ("message", "err_msg", "msg")
_MAX_ERROR_DEPTH = 4
_PARSING_ERRORS = (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError)
_STARTING = threading.Lock()  # Without this, two threads could each start a loop.


@dataclass(frozen=True, kw_only=True)
class SpeechProvider:
    """Says where a maker's API is, and how a request to it carries the key."""

    name: str
    url: str
    url_variable: str
    key_variable: str
    key_header: str = "Authorization"
    key_prefix: str = "Bearer "
    headers: Mapping[str, str] = field(default_factory=dict)
    header_variables: Mapping[str, str] = field(default_factory=dict)
    """The variable that gives each further header, if it is set."""
    advice: Mapping[str, str] = field(default_factory=dict)
    """The message for each error of this maker's own, by a code or a permission that the reply names."""


class _Failure(NamedTuple):
    message: str
    is_transient: bool = False
    retry_after_s: float | None = None


class SpeechService:
    """Sends requests to one service from any thread. Every failure is a `LinesimError` that holds no key.

    With `url`, the server is not the maker's, and gets no key. At an address from the provider's variable, the key is
    optional.
    """

    def __init__(self, provider: SpeechProvider, secrets: Secrets, url: str | None = None) -> None:
        self._provider, self._secrets, self._sends_key = provider, secrets, url is None
        given = url or secrets.variables.get(provider.url_variable, "").strip()
        secrets.register_from(given)
        self._source = "its address" if url else provider.url_variable
        self.url = _parse_url(given or provider.url, self._source)
        self.label = f"The speech server at {redact_url(str(self.url))}" if given else provider.name
        self._headers, self._key = dict(provider.headers), ""
        if not given:
            secrets.require(provider.key_variable)
        if self._sends_key:
            self._key = _header_value(secrets, provider.key_variable)
            values = {name: _header_value(secrets, each) for name, each in provider.header_variables.items()}
            self._headers |= {name: value for name, value in values.items() if value}
        if self._key:
            self._headers[provider.key_header] = provider.key_prefix + self._key

    def request_json(self, method: str, path: str, read: Callable[[Any], T], **options: Any) -> T:
        """Send a request with httpx's options, and return what `read` takes from the reply's JSON."""
        body = self._send(method, path, _MAX_JSON_BYTES, **options).body
        try:
            return read(json.loads(body))
        except _PARSING_ERRORS:
            what = f"a reply that cannot be read{self._detail(body)}" if body.strip() else "an empty reply"
            raise LinesimError(f"{self.label} sent {what}.") from None

    def request_audio(self, path: str, **options: Any) -> bytes:
        """Post a request with httpx's options, and return a body that is neither empty nor text."""
        reply = self._send("POST", path, _MAX_AUDIO_BYTES, **options)
        if not reply.body:
            raise LinesimError(f"{self.label} sent no sound: its reply was empty.")
        if _is_text(reply):
            raise LinesimError(f"{self.label} sent text in place of audio{self._detail(reply.body)}.")
        return reply.body

    def _send(
        self, method: str, path: str, max_bytes: int, params: Mapping[str, Any] | None = None, **options: Any
    ) -> HttpReply:
        url = self.url.copy_with(path=self.url.path.rstrip("/") + path)
        url = url.copy_merge_params(params) if params else url
        options["headers"] = self._headers | options.get("headers", {})
        work = self._send_with_retries(method, str(url), max_bytes, options)
        with _STARTING:
            future = asyncio.run_coroutine_threadsafe(work, _request_loop())
        try:
            return future.result()
        finally:
            future.cancel()  # This ends the request after Ctrl-C.

    async def _send_with_retries(
        self, method: str, url: str, max_bytes: int, options: dict[str, Any]
    ) -> HttpReply:
        now, waits_s = asyncio.get_running_loop().time, iter(_RETRY_WAITS_S)
        deadline = now() + _DEADLINE_S
        while True:
            outcome = await self._attempt(method, url, max_bytes, min(_TIMEOUT_S, deadline - now()), options)
            if isinstance(outcome, HttpReply):
                return outcome
            if not outcome.is_transient or (wait_s := next(waits_s, None)) is None:
                raise LinesimError(outcome.message)
            wait_s = max(wait_s, outcome.retry_after_s or 0)
            if now() + wait_s >= deadline:
                raise LinesimError(outcome.message)
            await asyncio.sleep(wait_s)

    async def _attempt(
        self, method: str, url: str, max_bytes: int, timeout_s: float, options: dict[str, Any]
    ) -> HttpReply | _Failure:
        try:
            client = _shared_client(str(self.url))
            reply = await fetch(client, method, url, max_bytes, timeout_s, **options)
        except TimeoutError:
            return _Failure(f"{self.label} did not answer within {_TIMEOUT_S:g} s.", True)
        except httpx.ConnectError:
            return _Failure(f"{self.label} cannot be reached. Check the network, and {self._source}.", True)
        except REQUEST_ERRORS as error:  # Its text is left out, since it may quote a header.
            return _Failure(f"{self.label} did not answer in full ({type(error).__name__}).", True)
        if len(reply.body) > max_bytes:
            return _Failure(f"{self.label} sent over {max_bytes >> 20} MB.")
        return reply if reply.is_success else self._explain(reply)

    def _explain(self, reply: HttpReply) -> _Failure:
        status, error = reply.status, _find_error(reply.body)
        codes = {str(error.get(name)) for name in _CODE_FIELDS}
        for code, advice in self._provider.advice.items():
            if code.encode() in reply.body:
                return _Failure(advice)
        if status == 402 or codes & _QUOTA_CODES:
            return _Failure(
                f"{self.label} says that the quota is used up (HTTP {status}). Add credit, or wait for it to renew."
            )
        if status in (401, 403):  # The server's text is left out, since it may quote a part of the key.
            return _Failure(self._describe_refusal(status))
        meaning = "is over its rate limit, or has too many requests at once" if status == 429 else "failed"
        advice = f" Check the model, the voice and {self._source}." if status in (404, 405) else ""
        message = f"{self.label} {meaning} (HTTP {status}){self._detail(reply.body)}.{advice}"
        return _Failure(message, status in (408, 409, 429) or status >= 500, reply.retry_after_s)

    def _describe_refusal(self, status: int) -> str:
        provider = self._provider
        if self._key:
            permissions = ", and that it may use this model" if status == 403 else ""
            return (
                f"{self.label} refused the key (HTTP {status}). Check {provider.key_variable}{permissions}."
            )
        variables = "" if self._sends_key else f"Give its address in {provider.url_variable} instead. "
        return f"{self.label} wants a key (HTTP {status}). {variables}Set {provider.key_variable}."

    def _detail(self, body: bytes) -> str:
        """Return a colon and the server's own words for an error, or nothing if it has none."""
        error = _find_error(body)
        text = next((error[name] for name in _TEXT_FIELDS if isinstance(error.get(name), str)), "")
        text = text.replace(self._key, REDACTED) if self._key else text
        redacted = self._secrets.redact(text[: 100 * _MAX_DETAIL])
        shown = "".join(filter(str.isprintable, " ".join(redacted.split())[:_MAX_DETAIL])).rstrip(".")
        return f": {shown}" if shown else ""


def _parse_url(text: str, source: str) -> httpx.URL:
    try:
        url = httpx.URL(text)
        is_usable = url.scheme in ("http", "https") and bool(url.host) and (url.port or 80) in range(1 << 16)
    except (httpx.InvalidURL, ValueError):
        is_usable = False
    if not is_usable:
        raise LinesimError(f"The speech server cannot be used: {source} is not an http:// or https:// URL.")
    return url


def _header_value(secrets: Secrets, variable: str) -> str:
    value = secrets.variables.get(variable, "").strip()
    if not (value.isascii() and value.isprintable()):
        raise LinesimError(f"{variable} has a character that cannot be sent. Copy it again.")
    return value


def _is_text(reply: HttpReply) -> bool:
    """Return whether the reply is a page or a message, which would be played as noise if it were taken for samples."""
    if reply.headers.get("Content-Type", "").lower().startswith(("text/", "application/json")):
        return True
    try:
        return "\0" not in reply.body.decode()
    except UnicodeDecodeError:
        return False


def _find_error(body: bytes) -> dict[str, Any]:
    """Return the object that describes an error. Each maker nests it differently, and some send plain text."""
    try:
        error = json.loads(body)
    except (ValueError, RecursionError):
        error = body.decode(errors="replace")
    for _ in range(_MAX_ERROR_DEPTH):
        if isinstance(error, list) and error:
            error = error[0]
        elif isinstance(error, dict) and "message" not in error:
            error = error.get("error") or error.get("detail") or error
    return error if isinstance(error, dict) else {"message": error}


@cache
def _request_loop() -> asyncio.AbstractEventLoop:
    """Return the loop that runs all requests. An engine is synchronous, and its caller's thread may have a loop."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="linesim-speech-requests", daemon=True).start()
    return loop


@cache
def _shared_client(url: str) -> httpx.AsyncClient:
    """Return the one client for an address, so that its connections are reused and its requests are limited."""
    return create_client(url, limits=httpx.Limits(max_connections=_MAX_REQUESTS_AT_ONCE))

"""The sources of an agent's log, and the wait for a log to end."""

import asyncio
import json
import re
import ssl
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, Protocol

from linesim.clock import now
from linesim.config.agent import read_plugin_settings
from linesim.config.secrets import Secrets
from linesim.errors import LinesimError
from linesim.httpclient import REQUEST_ERRORS, HttpReply, create_client, fetch, redact_url
from linesim.plugins import Registry
from linesim.record.log import AgentLog
from linesim.transports.agent_log.parse import MAX_LOG_BYTES, parse_log
from linesim.transports.web import explain_failure
from linesim.userfiles.functions import UserFunction, UserFunctionFailed, describe_error
from linesim.userfiles.validation import FileModel

_FIRST_POLL_S, _MAX_POLL_S = 0.25, 2.0
_REQUEST_TIMEOUT_S = 10.0


@dataclass(frozen=True)
class FinishedCall:
    """The facts by which a log source may find a call."""

    call_id: str
    started: datetime | None = None
    """When the call was dialled, with its time zone."""
    ended: datetime | None = None
    from_number: str | None = None
    to_number: str | None = None
    ids: dict[str, str] = field(default_factory=dict)
    """The transport's own ids, such as `sip_call_id` and `call_sid`."""


class LogSource(Protocol):
    """Fetches the agent's log of a finished call."""

    @property
    def default_timeout_s(self) -> float:
        """The longest that its logs usually take to end."""

    async def fetch(self, call: FinishedCall) -> AgentLog:
        """Return the log as it stands now. Raise `LogUnreadable`, or set the log's `problem`, if reading fails."""


class LogUnreadable(Exception):
    """The log cannot be read now. If `final` is true, waiting will not help."""

    def __init__(self, problem: str, *, final: bool = False) -> None:
        super().__init__(problem)
        self.final = final


@dataclass(frozen=True)
class LogOptions:
    """The values from which a log source is opened."""

    location: str
    """The agent's whole `log` value, including its scheme."""
    folder: Path
    """Paths and modules are relative to this folder."""
    secrets: Secrets
    settings: Any
    """The agent's `log_settings`, as an instance of the provider's model."""


@dataclass(frozen=True)
class LogProvider:
    """One kind of log source."""

    open: Callable[[LogOptions], LogSource]
    """Return the source, with no I/O. Raise `LinesimError` for a bad location or a missing key."""
    real_calls_only: bool = False
    """Whether it knows only of real calls, so that a text run must not wait for it."""
    settings: type[FileModel] = FileModel


_PROVIDERS = Registry[LogProvider](
    "linesim.logs",
    {
        "elevenlabs": "linesim.transports.agent_log.elevenlabs:PROVIDER",
        "vapi": "linesim.transports.agent_log.vapi:PROVIDER",
        "retell": "linesim.transports.agent_log.retell:PROVIDER",
        "python": f"{__name__}:_FUNCTION",
        "http": f"{__name__}:_URL",
        "https": f"{__name__}:_URL",
    },
)


def open_log(
    location: str,
    folder: Path = Path(),
    secrets: Secrets | None = None,
    settings: dict[str, Any] | None = None,
) -> LogSource:
    """Return the source that `location` names. Without `secrets`, they come from the .env in `folder`."""
    provider = log_provider(location)
    validated = read_plugin_settings(provider.settings, settings or {}, "log_settings")
    secrets = secrets or Secrets.from_environment(folder / ".env")
    return provider.open(LogOptions(location, folder, secrets, validated))


def log_provider(location: str) -> LogProvider:
    """Return the provider that the location's scheme names. Any other location is a file."""
    scheme = location.partition(":")[0].strip().lower()
    if not re.fullmatch(r"[\w+.-]+", scheme) or scheme not in _PROVIDERS:
        return _FILE
    provider: object = _PROVIDERS[scheme]
    if not isinstance(provider, LogProvider) or not issubclass(provider.settings, FileModel):
        raise _PROVIDERS.plugin_error(scheme, "it is not a LogProvider whose settings extend Settings")
    return provider


async def read_log(source: LogSource, call: FinishedCall, timeout_s: float) -> AgentLog:
    """Poll the source until the log has ended or the time is up, and return the longest log that was seen."""
    deadline, pause_s = now() + timeout_s, _FIRST_POLL_S
    longest = AgentLog()
    while True:
        try:
            log = await source.fetch(call)
        except LogUnreadable as error:
            log = AgentLog(problem=str(error))
            if error.final:
                return log
        longest = log if len(log.events) >= len(longest.events) else longest
        if log.of("end") or now() >= deadline:
            return longest
        await asyncio.sleep(min(pause_s, deadline - now()))
        pause_s = min(pause_s * 2, _MAX_POLL_S)


async def download(method: str, url: str, verify: ssl.SSLContext | bool = True, **options: Any) -> HttpReply:
    """Send a request with httpx's options. The reply's body is cut off just past the limit on a log's size."""
    try:
        # Creating a client loads the system's certificates, which is slow.
        async with await asyncio.to_thread(create_client, url, verify=verify) as client:
            return await fetch(client, method, url, MAX_LOG_BYTES, _REQUEST_TIMEOUT_S, **options)
    except REQUEST_ERRORS as error:
        problem = explain_failure(url, error).problem
        raise LogUnreadable(f"the agent's log cannot be read: {problem}") from None


@dataclass(frozen=True)
class _FileLog:
    pattern: str
    default_timeout_s = 10.0

    async def fetch(self, call: FinishedCall) -> AgentLog:
        path = Path(_locate(self.pattern, call))
        try:
            with path.open("rb") as file:
                return parse_log(file.read(MAX_LOG_BYTES + 1))
        except OSError as error:
            raise LogUnreadable(f"the agent's log {path} cannot be read ({error.strerror})") from None


@dataclass(frozen=True)
class _UrlLog:
    pattern: str
    default_timeout_s = 10.0

    async def fetch(self, call: FinishedCall) -> AgentLog:
        url = _locate(self.pattern, call)
        reply = await download("GET", url, follow_redirects=True)
        if not reply.is_success:
            raise LogUnreadable(f"the agent's log {redact_url(url)} answered HTTP {reply.status}")
        return parse_log(reply.body)


@dataclass(frozen=True)
class _FunctionLog:
    reader: UserFunction
    call_timeout_s: float = 30.0
    default_timeout_s = 60.0

    async def fetch(self, call: FinishedCall) -> AgentLog:
        try:
            events = await self.reader.call(self.call_timeout_s, call)
        except UserFunctionFailed as failure:
            raise LogUnreadable(str(failure), final=failure.error is None) from None
        returned = f"{self.reader.name} returned"
        if not isinstance(events, list):
            raise LogUnreadable(f"{returned} {type(events).__name__}, not a list of events")
        try:
            return parse_log(json.dumps(events, default=str).encode())
        except (ValueError, TypeError, RecursionError) as error:
            raise LogUnreadable(f"{returned} events that are not JSON ({describe_error(error)})") from None


def _locate(pattern: str, call: FinishedCall) -> str:
    """Fill in linesim's id for the call, or the carrier's, which is all that an AudioSocket agent learns."""
    if "{call_sid}" in pattern and "call_sid" not in call.ids:
        raise LogUnreadable("the agent's log is named by {call_sid}, which this call lacks", final=True)
    return pattern.replace("{call_id}", call.call_id).replace("{call_sid}", call.ids.get("call_sid", ""))


def _pattern(options: LogOptions) -> str:
    if "{call_id}" not in options.location and "{call_sid}" not in options.location:
        named = ", ".join(name for name in _PROVIDERS.names() if name not in ("python", "http", "https"))
        raise LinesimError(
            f'The agent\'s log "{options.location}" needs {{call_id}} in it, so that each call is judged on its '
            f"own log. Or name one of {named} and python:module:function."
        )
    return options.location


_FILE = LogProvider(lambda options: _FileLog(str(options.folder / Path(_pattern(options)).expanduser())))
_URL = LogProvider(lambda options: _UrlLog(_pattern(options)))
_FUNCTION = LogProvider(lambda options: _FunctionLog(UserFunction.load(options.location, options.folder)))

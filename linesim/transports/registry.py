"""Finds the transport for an address by its scheme. A transport is imported only when it is used."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from types import FunctionType
from typing import TYPE_CHECKING

from linesim.errors import LinesimError, suggest_name
from linesim.httpclient import is_loopback
from linesim.plugins import Registry
from linesim.transports.call_data import ALL_CALL_DATA, CallDataKey
from linesim.transports.connection import Connection, Target
from linesim.userfiles.validation import FileModel

if TYPE_CHECKING:
    from linesim.transports.agent_log.sources import LogSource


@dataclass(frozen=True)
class Transport:
    """One way to place a call."""

    name: str
    connect: Callable[[Target], Connection]
    """Return a connection that is not yet open, with no I/O. Raise `LinesimError` for a bad address or setting."""
    rate: int
    """The sample rate at which the line runs, unless a codec is asked for."""
    max_calls: int | None = None
    """The most calls that it can hold at once."""
    settings: type[FileModel] = FileModel
    """The model that validates the agent's `transport_settings`."""
    variables: tuple[str, ...] = ()
    """The environment variables that it reads, such as its key. It finds their values in `Target.variables`."""
    paid: bool = False
    """Whether a service charges for each call."""
    takes_prompt: bool = False
    """Whether the agent is made of the settings `prompt` and `tools`. Their files are then read for it."""
    log_source: Callable[[Target], "LogSource | None"] = lambda target: None
    """Return the source of the agent's log where no `log` is configured, such as the platform's own record."""
    carries: frozenset[CallDataKey] = frozenset()
    """Which of `Target.caller_id` and `Target.parameters` it sends. With only parameters, the id is one of them."""
    max_dials_a_second: float = 200
    """A run dials no faster, so that setting calls up leaves time for the packets of the others."""


_HOST = re.compile(r"(?:[\w+]+://(?:[^/?#]*@)?|(?:sips?:)?(?:[^@]*@)?)(\[[^\]]*\]|[^:;/?#]*)", re.IGNORECASE)
_URL_WITH_HOST = re.compile(r"[\w+]+://[^/?#]")
_DIALECTS = ("twilio", "telnyx", "plivo", "exotel", "vonage", "jambonz", "pcm")
_WEBSOCKET_SCHEMES = [f"{dialect}+{ws}" for dialect in _DIALECTS for ws in ("ws", "wss")]
_PLATFORMS = {
    "openai-realtime": "openai_realtime",
    "gemini-live": "gemini_live",
    "elevenlabs": "elevenlabs",
    "vapi": "vapi",
    "deepgram-agent": "deepgram",
}
_TRANSPORTS = Registry[Transport | Callable[[Target], Transport]](
    "linesim.transports",
    dict.fromkeys(["sip", "sips", "tel", "answer"], "linesim.transports.registry:_sip_transport")
    | dict.fromkeys(["webrtc+http", "webrtc+https"], "linesim.transports.webrtc.outgoing:TRANSPORT")
    | dict.fromkeys(
        ["twilio+http", "twilio+https", *_WEBSOCKET_SCHEMES],
        "linesim.transports.websocket.outgoing:websocket_transport",
    )
    | dict.fromkeys(["pipecat+ws", "pipecat+wss"], "linesim.transports.platforms.pipecat:pipecat_transport")
    | dict.fromkeys(["livekit+ws", "livekit+wss"], "linesim.transports.livekit.transport:livekit_transport")
    | {"audiosocket": "linesim.transports.audiosocket:audiosocket_transport"}
    | {"discord": "linesim.transports.discord.transport:discord_transport"}
    | {scheme: f"linesim.transports.platforms.{name}:TRANSPORT" for scheme, name in _PLATFORMS.items()},
)
"""An entry is a function if the transport depends on the address or the settings."""


def transport_for(target: Target) -> Transport:
    """Return the target's transport. Raise `LinesimError` if it has none, or if `transport_settings` do not fit."""
    scheme = scheme_of(target.address)
    if scheme not in _TRANSPORTS:
        names = _TRANSPORTS.names()
        longer = [name for name in names if name.endswith(f"+{scheme}")]
        hint = f"Say what it speaks: {', '.join(longer)}." if longer else suggest_name(scheme, names)
        raise LinesimError(f'linesim cannot place a call to an address that begins "{scheme}:". {hint}')
    entry = _TRANSPORTS[scheme]
    transport = entry(target) if isinstance(entry, FunctionType) else entry
    if not isinstance(transport, Transport) or not issubclass(transport.settings, FileModel):
        raise _TRANSPORTS.plugin_error(scheme, "it is not a Transport whose settings extend Settings")
    target.read_settings(transport.settings)
    return transport


def scheme_of(address: str) -> str:
    return address.partition(":")[0].lower()


def is_builtin_scheme(scheme: str) -> bool:
    return _TRANSPORTS.is_builtin(scheme)


def is_loopback_address(address: str) -> bool:
    found = _HOST.match(address)
    host = found[1].strip("[]").lower().rstrip(".") if found else ""
    return is_loopback(host) or host.endswith(".localhost")


def is_loopback_target(target: Target) -> bool:
    """Return whether the call goes to this machine. An address with no host goes to a URL from its variables."""
    urls = [url for name, url in target.variables.items() if name.endswith("_URL")]
    addresses = [target.address] if _URL_WITH_HOST.match(target.address) else [target.address, *urls]
    return any(is_loopback_address(address.strip()) for address in addresses)


def _sip_transport(target: Target) -> Transport:
    if target.sip_stack == "pjsua2":
        from linesim.transports.pjsip import call

        return Transport("sip", call.connect, 8000, call.MAX_CALLS, carries=ALL_CALL_DATA)
    from linesim.transports.sip.connect import connect

    return Transport("sip", connect, 8000, carries=ALL_CALL_DATA)

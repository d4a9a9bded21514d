"""Keeps a call to a local webhook on this machine, though its TwiML names the agent's public address."""

from urllib.parse import urlsplit

from linesim.errors import LinesimError
from linesim.transports.connection import CallFailed
from linesim.transports.web import is_loopback
from linesim.transports.websocket.address import SOCKET_SCHEMES, Address, checked_url


def check_stream_origin(origin: str | None, address: Address) -> None:
    """Raises `LinesimError` for a `stream_origin` that is malformed, or that would do nothing."""
    if origin is None:
        return
    if not address.is_webhook:
        raise LinesimError(
            "stream_origin applies only to the TwiML of a twilio+http or twilio+https address."
        )
    try:
        parts = urlsplit(checked_url(origin, SOCKET_SCHEMES))
        if parts.path != "/" or parts.query or parts.username is not None:
            raise ValueError("it holds more than a scheme, a host and a port.")
    except ValueError as error:
        raise LinesimError(
            f"stream_origin cannot be used: {error} Write it like ws://127.0.0.1:7860."
        ) from None


def stream_url(url: str, webhook: str, stream_origin: str | None) -> str:
    """Returns where to open the stream that the TwiML names. Raises `CallFailed`."""
    if stream_origin is not None:
        return _at(checked_url(stream_origin, SOCKET_SCHEMES), url)
    if _is_local(webhook) and not _is_local(url):
        raise _leaves_machine("Stream", url, webhook)
    return url


def redirect_url(url: str, webhook: str, stream_origin: str | None) -> str:
    """Returns where to fetch the TwiML that a `<Redirect>` names. Raises `CallFailed`."""
    if _is_local(url) or not _is_local(webhook):
        return url
    if stream_origin is None:
        raise _leaves_machine("Redirect", url, webhook)
    return _at(webhook, url) if _is_local(stream_origin) else url


def _leaves_machine(verb: str, url: str, webhook: str) -> CallFailed:
    return CallFailed(
        f"the webhook is on this machine, but its <{verb}> points to {_socket_origin(url)}, which may be "
        f'another deployment. To stay here, give the agent stream_origin = "{_socket_origin(webhook)}". '
        f'If that address does lead to this agent, give it stream_origin = "{_socket_origin(url)}".',
        "answer",
    )


def _is_local(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    return is_loopback(host) or host in ("0.0.0.0", "::")


def _at(origin: str, url: str) -> str:
    """Returns the URL with another's scheme, host and port. It keeps its own user and password."""
    there, parts = urlsplit(origin), urlsplit(url)
    login, sign, _ = parts.netloc.rpartition("@")
    return parts._replace(scheme=there.scheme, netloc=login + sign + there.netloc.rpartition("@")[2]).geturl()


def _socket_origin(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme.replace('http', 'ws')}://{parts.netloc.rpartition('@')[2]}"

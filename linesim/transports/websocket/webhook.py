"""Calls Twilio's voice webhook with a signed form, and follows its TwiML to the stream, and on after it.

A call to a webhook on this machine stays on this machine, even if the TwiML names the agent's public address.
"""

import asyncio
from dataclasses import replace
from urllib.parse import urlsplit

import httpx
import phonenumbers

from linesim.errors import LinesimError
from linesim.httpclient import is_loopback, redact_url
from linesim.transports import web
from linesim.transports.call_data import refuse_own_names
from linesim.transports.connection import CallFailed, Inbound, Target
from linesim.transports.websocket.address import (
    SOCKET_SCHEMES,
    StreamAddress,
    headers_for,
    normalise_url,
)
from linesim.transports.websocket.dialects.twilio import DEFAULT_ACCOUNT_SID, twilio_signature
from linesim.transports.websocket.signals import Notice, StreamSetup, Transfer
from linesim.transports.websocket.twiml import Sequel, TwimlRequest, TwimlStream, read_sequel, read_twiml

_MAX_REDIRECTS = 5
_SEQUEL_TIMEOUT_S = 5


async def find_stream(target: Target, webhook: str, setup: StreamSetup, inbound: Inbound) -> TwimlStream:
    """Follow the webhook's TwiML to its stream. Raise `CallFailed` if it leads to none."""
    url, method, origin = webhook, "POST", target.settings.stream_origin
    for _ in range(_MAX_REDIRECTS + 1):
        twiml = await _fetch(target, webhook, method, url, _form(setup, "ringing"), inbound)
        try:
            found = read_twiml(twiml, url)
        except ValueError as error:
            raise CallFailed(f"{redact_url(url)} answered, but {error}", "answer") from None
        if found.skipped:
            verbs = ", ".join(f"<{verb}>" for verb in found.skipped)
            inbound.warn(f"the TwiML has {verbs} before its stream, which linesim does not perform.")
        if isinstance(found, TwimlStream):
            return replace(found, url=_stream_url(_without_query(found.url, inbound), webhook, origin))
        url, method = _redirect_url(found.url, webhook, origin), found.method
    raise CallFailed(
        f"the TwiML of {redact_url(webhook)} redirects more than {_MAX_REDIRECTS} times.", "answer"
    )


async def follow_sequel(
    target: Target, webhook: str, sequel: Sequel, setup: StreamSetup, inbound: Inbound
) -> Transfer | Notice | None:
    """Follow what comes after the stream to a transfer or a hang-up. A `Notice` says why it could not be followed."""
    form = _form(setup, "in-progress")
    try:
        async with asyncio.timeout(_SEQUEL_TIMEOUT_S):
            for _ in range(_MAX_REDIRECTS + 1):
                if not isinstance(sequel, TwimlRequest):
                    return sequel
                url = _redirect_url(sequel.url, webhook, target.settings.stream_origin)
                if _origin(url) != _origin(webhook):
                    return Notice(
                        f"it leads to {redact_url(url)}, which is not on the webhook's own host and port."
                    )
                sequel = read_sequel(await _fetch(target, webhook, sequel.method, url, form, inbound), url)
    except TimeoutError:
        return Notice(f"the webhook did not answer within {_SEQUEL_TIMEOUT_S} s.")
    except CallFailed as failure:
        return Notice(failure.reason)
    except ValueError as error:
        return Notice(f"the webhook answered, but {error}")
    return (
        Notice(f"it redirects more than {_MAX_REDIRECTS} times.")
        if isinstance(sequel, TwimlRequest)
        else sequel
    )


def check_stream_origin(origin: str | None, address: StreamAddress) -> None:
    """Raise `LinesimError` for a `stream_origin` that is malformed, or that would have no effect."""
    if origin is None:
        return
    if not address.is_webhook:
        raise LinesimError(
            "stream_origin applies only to the TwiML of a twilio+http or twilio+https address."
        )
    try:
        parts = urlsplit(normalise_url(origin, SOCKET_SCHEMES))
        if parts.path != "/" or parts.query or parts.username is not None:
            raise ValueError("it holds more than a scheme, a host and a port.")
    except ValueError as error:
        raise LinesimError(
            f"stream_origin cannot be used: {error} Write it like ws://127.0.0.1:7860."
        ) from None


async def _fetch(
    target: Target, webhook: str, method: str, url: str, form: dict[str, str], inbound: Inbound
) -> bytes:
    token = target.settings.auth_token
    if method == "GET":
        url, form = str(httpx.URL(url).copy_merge_params(form)), {}
    headers = headers_for(target, webhook, url)
    if token is not None:
        headers.update(twilio_signature(token, url, form))
    if target.trace:
        inbound.trace("sent", f"{method} {redact_url(url)}")
    reply = await web.request(target, method, url, headers=headers, data=form or None)
    if target.trace:
        inbound.trace("received", f"HTTP {reply.status}, {len(reply.body)} bytes")
    if reply.status in (401, 403):
        advice = "Check auth_token, and that the agent sees this very URL" if token else "Set auth_token"
        reason = f"{web.status_failure(url, reply.status)} Does it check Twilio's signature? {advice}."
        raise CallFailed(reason, "authenticate")
    if not reply.is_success:
        raise web.status_failure(url, reply.status)
    return reply.body


def check_form_parameters(setup: StreamSetup) -> None:
    """Raise `LinesimError` for a golden's parameter that has the name of one of Twilio's own fields."""
    refuse_own_names(setup.golden_parameters, _call_fields(setup, ""))


def _form(setup: StreamSetup, status: str) -> dict[str, str]:
    """The golden's parameters are fields of their own, as Twilio sends those of a call from its Voice SDK."""
    return setup.golden_parameters | _call_fields(setup, status)


def _call_fields(setup: StreamSetup, status: str) -> dict[str, str]:
    return {
        "AccountSid": setup.account or DEFAULT_ACCOUNT_SID,
        "ApiVersion": "2010-04-01",
        "CallSid": setup.call_sid,
        "CallStatus": status,
        "Direction": "inbound",
        "From": setup.from_number,
        "Caller": setup.from_number,
        "To": setup.to_number,
        "Called": setup.to_number,
        **_location("From", setup.from_number),
        **_location("Caller", setup.from_number),
        **_location("To", setup.to_number),
        **_location("Called", setup.to_number),
    }


def _location(party: str, number: str) -> dict[str, str]:
    """Only the country is known. The rest is made up, since a handler may treat an empty field as missing."""
    try:
        parsed = phonenumbers.parse(number)
    except phonenumbers.NumberParseException:
        country = "US"
    else:
        main_country = phonenumbers.region_code_for_country_code(parsed.country_code or 0)
        country = phonenumbers.region_code_for_number(parsed) or main_country
    fields = {"City": "ANYTOWN", "State": "CA", "Zip": "00000", "Country": country}
    return {party + name: value for name, value in fields.items()}


def _without_query(url: str, inbound: Inbound) -> str:
    parts = urlsplit(url)
    if parts.query:
        inbound.warn("the URL in <Stream> has a query, which Twilio does not send. Use <Parameter> instead.")
    return parts._replace(query="").geturl()


def _stream_url(url: str, webhook: str, stream_origin: str | None) -> str:
    """Return where to open the stream that the TwiML names."""
    if stream_origin is not None:
        return _with_origin(normalise_url(stream_origin, SOCKET_SCHEMES), url)
    if _is_local(webhook) and not _is_local(url):
        raise _leaves_machine_error("Stream", url, webhook)
    return url


def _redirect_url(url: str, webhook: str, stream_origin: str | None) -> str:
    """Return where to fetch the TwiML that a `<Redirect>` names."""
    if _is_local(url) or not _is_local(webhook):
        return url
    if stream_origin is None:
        raise _leaves_machine_error("Redirect", url, webhook)
    return _with_origin(webhook, url) if _is_local(stream_origin) else url


def _leaves_machine_error(verb: str, url: str, webhook: str) -> CallFailed:
    return CallFailed(
        f"the webhook is on this machine, but its <{verb}> points to {_socket_origin(url)}, which may be "
        f'another deployment. To stay here, give the agent stream_origin = "{_socket_origin(webhook)}". '
        f'If that address does lead to this agent, give it stream_origin = "{_socket_origin(url)}".',
        "answer",
    )


def _is_local(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    return is_loopback(host) or host in ("0.0.0.0", "::")


def _origin(url: str) -> tuple[str, str | None, int | None]:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname, parts.port


def _with_origin(origin: str, url: str) -> str:
    """Return the URL with the origin's scheme, host and port. It keeps its own user and password."""
    there, parts = urlsplit(origin), urlsplit(url)
    login, sign, _ = parts.netloc.rpartition("@")
    return parts._replace(scheme=there.scheme, netloc=login + sign + there.netloc.rpartition("@")[2]).geturl()


def _socket_origin(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme.replace('http', 'ws')}://{parts.netloc.rpartition('@')[2]}"

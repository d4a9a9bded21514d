"""Places a call to an agent that was written for a carrier's media streams. linesim plays the carrier."""

import asyncio
import json
from dataclasses import replace
from urllib.parse import parse_qsl, urlsplit

from linesim.audio.samples import SPEECH_RATE
from linesim.clock import now
from linesim.errors import LinesimError
from linesim.transports import web
from linesim.transports.call_data import ALL_CALL_DATA, ONLY_PARAMETERS, check_placeholders
from linesim.transports.connection import CALL_ID_KEY, Inbound, Target
from linesim.transports.registry import Transport, scheme_of
from linesim.transports.websocket.address import (
    StreamAddress,
    check_headers,
    headers_for,
)
from linesim.transports.websocket.client import MAX_DIALS_A_SECOND, SocketCall
from linesim.transports.websocket.dialects.pcm import PCM
from linesim.transports.websocket.dialects.twilio import TWILIO
from linesim.transports.websocket.link import CloseReason
from linesim.transports.websocket.redaction import TraceRedactor, path_tokens
from linesim.transports.websocket.signals import Notice, StreamSetup, Transfer
from linesim.transports.websocket.twiml import Sequel
from linesim.transports.websocket.webhook import (
    check_form_parameters,
    check_stream_origin,
    find_stream,
    follow_sequel,
)

_FROM, _TO = "+15555550199", "+15555550100"  # These numbers are reserved for fiction.


def websocket_transport(target: Target) -> Transport:
    name, address = scheme_of(target.address).partition("+")[0], StreamAddress.parse(target.address)
    rate = SPEECH_RATE if address.rate >= SPEECH_RATE else 8000
    has_numbers = address.is_webhook or address.dialect.has_numbers
    carries = ALL_CALL_DATA if has_numbers else ONLY_PARAMETERS
    return Transport(name, WebSocketCall, rate, carries=carries, max_dials_a_second=MAX_DIALS_A_SECOND)


class WebSocketCall(SocketCall):
    """A `Connection` that streams audio to the agent, after asking its webhook if the address is one."""

    _collects_audio = True

    def __init__(self, target: Target) -> None:
        address = StreamAddress.parse(target.address)
        _check_settings(target, address)
        super().__init__(target)
        self._address = address
        self._setup = _stream_setup(target, address)
        if address.is_webhook:
            check_form_parameters(self._setup)
        elif address.dialect is PCM and target.call_id:  # A target with no call id has no golden yet.
            _check_pcm_start(target, self._setup)
        self.wire = address.dialect.carrier(self._setup).wire
        self._stream_ended = asyncio.Event()
        self._following: asyncio.Task[None] | None = None

    async def close(self) -> None:
        try:
            await super().close()
            if self._following is not None and self._stream_ended.is_set():
                await self._following
        finally:
            if self._following is not None:
                self._following.cancel()
                await asyncio.wait([self._following])

    async def _dial(self, inbound: Inbound) -> None:
        target, address, setup = self._target, self._address, self._setup
        inbound.identity |= {"from": setup.from_number, "to": setup.to_number, "call_sid": setup.call_sid}
        deadline = now() + target.answer_timeout_s
        inbound.shows_transfers = address.dialect is PCM and setup.pcm.transfer is not None
        url, setup, sequel = await self._find_stream_url(inbound, deadline)
        redactor = self._create_redactor(url, setup)
        headers = headers_for(target, target.settings.stream_origin or address.url, url)
        if target.settings.auth_token is not None:
            headers.update(address.dialect.signature(target.settings.auth_token, url))
        if address.dialect.subprotocols:
            headers.setdefault("Sec-WebSocket-Protocol", ", ".join(address.dialect.subprotocols))
        socket = await self._connect(inbound, url, headers, redactor, deadline)
        self._start_stream(socket, address.dialect.carrier(setup), inbound, redactor)
        if sequel is not None:
            self._following = asyncio.create_task(self._follow(sequel, inbound, redactor))

    def _on_close(self, closed: CloseReason) -> None:
        if closed.hung_up:
            self._stream_ended.set()

    async def _follow(self, sequel: Sequel, inbound: Inbound, redactor: TraceRedactor) -> None:
        """Once the agent has ended its stream, run the rest of the TwiML to see whether it transfers the call."""
        await self._stream_ended.wait()
        match await follow_sequel(self._target, self._address.url, sequel, self._setup, inbound):
            case Transfer(destination):
                inbound.transferred_to = redactor.destination(destination)
            case Notice(reason):
                inbound.warn(
                    f"the TwiML after the stream was not followed, so a transfer may be missed: {redactor.text(reason)}"
                )

    def _create_redactor(self, url: str, setup: StreamSetup) -> TraceRedactor:
        """A custom parameter may hold a token under any name, and so may the path that the TwiML gives."""
        values = {*setup.parameters.values(), *(path_tokens(url) if self._address.is_webhook else ())}
        public = {setup.call_id, setup.call_sid, setup.from_number, setup.to_number}
        public.update(setup.golden_parameters.values())
        settings = self._target.settings.model_dump()
        return TraceRedactor(settings, setup.parameters, self._target.address, url, guesses=values - public)

    async def _find_stream_url(self, inbound: Inbound, deadline: float) -> tuple[str, StreamSetup, Sequel]:
        url, setup = self._address.url, self._setup
        if not self._address.is_webhook:
            if self._address.dialect is TWILIO and setup.query:
                inbound.warn("the address has a query, which Twilio does not send. Use parameters instead.")
            return url, setup, None
        try:
            async with asyncio.timeout_at(deadline):
                found = await find_stream(self._target, url, setup, inbound)
        except TimeoutError as error:
            raise web.connection_failure(url, error) from None
        parameters = (
            setup.parameters | found.parameters | setup.golden_parameters | {CALL_ID_KEY: setup.call_id}
        )
        return found.url, replace(setup, parameters=parameters), found.sequel


def _check_settings(target: Target, address: StreamAddress) -> None:
    check_headers(target.settings.headers)
    check_stream_origin(target.settings.stream_origin, address)


def _check_pcm_start(target: Target, setup: StreamSetup) -> None:
    """Raw audio has no messages of its own, so the user's start message must have a place for the call's data."""
    start = json.dumps(setup.pcm.start)
    if target.caller_id is not None and "{from}" not in start:
        raise LinesimError('pcm.start has no place for the number. Put "{from}" in it.')
    required = () if "{parameters}" in start else target.parameters
    check_placeholders(setup.pcm.start, "pcm.start", required, setup.parameters)


def _stream_setup(target: Target, address: StreamAddress) -> StreamSetup:
    settings = target.settings
    return StreamSetup(
        rate=address.rate,
        call_id=target.call_id,
        call_sid=address.dialect.new_call_sid(),
        account=settings.account_sid or "",
        from_number=target.caller_id or settings.caller_id or _FROM,
        to_number=settings.called_number or _TO,
        parameters=settings.parameters | target.parameters | {CALL_ID_KEY: target.call_id},
        golden_parameters=target.parameters,
        query=dict(parse_qsl(urlsplit(address.url).query, keep_blank_values=True)),
        pcm=settings.pcm,
    )

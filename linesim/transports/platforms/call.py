"""Runs one call on any platform: opens its socket, waits for its session, keeps the log and answers tools."""

import asyncio

import httpx

from linesim.audio.samples import SPEECH_RATE
from linesim.clock import now
from linesim.config.agent import AgentConfig, SettingError
from linesim.errors import suggest_name
from linesim.line.network import WireFormat
from linesim.transports.agent_log.in_call import InCallLog
from linesim.transports.agent_log.parse import dig, dig_dict
from linesim.transports.call_data import ONLY_PARAMETERS
from linesim.transports.connection import CallFailed, Inbound, Target
from linesim.transports.platforms.platform import Platform
from linesim.transports.registry import Transport
from linesim.transports.tools import answer_tool
from linesim.transports.websocket.address import check_headers
from linesim.transports.websocket.client import MAX_DIALS_A_SECOND, SocketCall
from linesim.transports.websocket.link import CloseReason
from linesim.transports.websocket.signals import (
    LogGap,
    Logged,
    PendingEvent,
    ServiceFailure,
    Signal,
    StreamStart,
    StreamStop,
    ToolCall,
    ToolCancelled,
    ToolResult,
    Transfer,
)

_MAX_OPEN_TOOL_CALLS = 100


def platform_transport(platform: type[Platform]) -> Transport:
    return Transport(
        platform.scheme,
        lambda target: PlatformCall(target, platform(target)),
        SPEECH_RATE,
        variables=(
            *platform.key_variables,
            *filter(None, [platform.url_variable]),
            *platform.other_variables,
        ),
        paid=platform.hosted,
        takes_prompt=platform.takes_prompt,
        log_source=lambda target: platform(target).log_source(),
        carries=ONLY_PARAMETERS if platform.takes_variables else frozenset(),
        max_dials_a_second=MAX_DIALS_A_SECOND,
    )


class PlatformCall(SocketCall):
    """A `Connection` to an agent on a platform, for which linesim plays the application."""

    def __init__(self, target: Target, platform: Platform) -> None:
        super().__init__(target)
        check_headers(target.settings.headers)
        if platform.takes_prompt:
            _check_ending_tools(target.settings)
        self._platform, self._plays_out = platform, platform.plays_out
        self._session: tuple[Inbound, InCallLog] | None = None
        self._started = asyncio.Event()
        self._failure: ServiceFailure | None = None
        self._answers: dict[str, asyncio.Task[None]] = {}

    @property
    def wire(self) -> WireFormat:
        return self._platform.wire

    async def close(self) -> None:
        try:
            await super().close()
        finally:
            for task in self._answers.values():
                task.cancel()
            await asyncio.gather(*self._answers.values(), return_exceptions=True)
            session, self._session = self._session, None
            if session is not None:
                inbound, log = session
                if self._platform.confirms_start and not self._started.is_set():
                    log.abandon()
                elif inbound.ended.is_set() and not inbound.hung_up:
                    log.mark_incomplete("the connection broke before the call was over.")
                await self._platform.finish(inbound, log)

    async def _dial(self, inbound: Inbound) -> None:
        target, platform = self._target, self._platform
        self._session = inbound, InCallLog(inbound)
        inbound.shows_transfers |= target.settings.transfer_tool is not None
        deadline = now() + target.answer_timeout_s
        request = await platform.locate(inbound)
        redactor = platform.redactor(*request.secrets)
        socket = await self._connect(inbound, request.url, httpx.Headers(request.headers), redactor, deadline)
        self._start_stream(
            socket,
            platform,
            inbound,
            redactor,
            platform.title if platform.hosted else "the agent",
            binary_is_text=platform.sends_json_as_binary,
        )
        if platform.hosted:
            inbound.no_media_advice = (
                f"The socket to {platform.title} is open. If the agent waits for the caller, set `greeting: false`. "
                f"Otherwise check its first message and its voice, and use --trace to see what {platform.title} sent"
            )
        if platform.confirms_start:
            await self._await_start(inbound, deadline)

    async def _await_start(self, inbound: Inbound, deadline: float) -> None:
        waits = [asyncio.create_task(event.wait()) for event in (self._started, inbound.ended)]
        try:
            await asyncio.wait(waits, timeout=deadline - now(), return_when=asyncio.FIRST_COMPLETED)
        finally:
            for wait in waits:
                wait.cancel()
        if self._started.is_set():
            return
        if inbound.end_reason is None:
            waited = f"within {self._target.answer_timeout_s:g} s. If it is slow to start, raise answer_timeout_ms."
            raise CallFailed(f"{self._platform.title} did not start the session {waited}", "answer")
        is_about_key = self._failure is not None and self._failure.is_about_key
        reason = f"the session did not start: {inbound.end_reason.rstrip('.')}."
        raise CallFailed(reason, "authenticate" if is_about_key else "answer")

    def _explain_status(self, url: str, status: int, body: bytes) -> CallFailed:
        return self._platform.explain_status(url, status, body)

    def _on_signal(self, signal: Signal) -> None:
        assert self._session is not None
        log = self._session[1]
        match signal:
            case StreamStart():
                self._started.set()
            case Logged(event):
                log.add(event)
            case PendingEvent(resolve):
                log.reserve(resolve)
            case LogGap(reason):
                log.mark_incomplete(reason)
            case ToolCall() if signal.id not in self._answers:
                log.add({"type": "tool", "name": signal.name, "args": signal.args})
                if len(self._answers) < _MAX_OPEN_TOOL_CALLS:
                    self._answers[signal.id] = asyncio.create_task(self._answer(signal))
            case ToolCancelled(call_id) if call_id in self._answers:
                self._answers.pop(call_id).cancel()
            case ServiceFailure():
                self._fail(signal)

    def _on_close(self, closed: CloseReason) -> None:
        if failure := self._platform.explain_close(closed):
            self._fail(failure)

    def _fail(self, failure: ServiceFailure) -> None:
        assert self._stream is not None
        self._failure = self._failure or failure
        self._stream.fail(failure.reason)

    async def _answer(self, call: ToolCall) -> None:
        answer = await answer_tool(self._target.settings, call.name)
        assert self._stream is not None
        outcome = ToolResult(call, answer.result, answer.is_error)
        ending = None if answer.is_error else _ending_for(call, self._target.settings)
        if isinstance(ending, Transfer | StreamStop):  # A result would only make the model speak again.
            await self._stream.end_after_speech(ending)
        else:
            self._stream.send(ending or outcome)
        del self._answers[call.id]


def _ending_for(call: ToolCall, settings: AgentConfig) -> Transfer | StreamStop | ToolResult | None:
    """Return how the tool ends the call, or the error for a transfer with no destination. Other tools have None."""
    if call.name != settings.transfer_tool:
        return StreamStop() if call.name == settings.hang_up_tool else None
    if (argument := settings.transfer_argument) is None:
        return Transfer(call.name)
    if isinstance(destination := dig(call.args, argument), str | int) and str(destination).strip():
        return Transfer(str(destination).strip())
    return ToolResult(call, f'The argument "{argument}" must name the destination.', is_error=True)


def _check_ending_tools(settings: AgentConfig) -> None:
    """Refuse a misspelt name, for which the agent would be blamed. A saved agent declares its tools elsewhere."""
    if settings.transfer_argument is not None and settings.transfer_tool is None:
        raise SettingError(
            ("transfer_argument",), '"transfer_argument" needs "transfer_tool". Name the tool.'
        )
    tools = {tool["name"]: tool for tool in settings.tools} if isinstance(settings.tools, list) else {}
    arguments = dig_dict(tools.get(settings.transfer_tool), "parameters", "properties")
    for key, known, what in (
        ("hang_up_tool", tools, "one of the agent's tools"),
        ("transfer_tool", tools, "one of the agent's tools"),
        ("transfer_argument", arguments, f'an argument of "{settings.transfer_tool}"'),
    ):
        if known and (name := getattr(settings, key)) is not None and name not in known:
            raise SettingError((key,), f'"{name}" is not {what}. {suggest_name(name, known)}')

"""Signals one call with pjsua2. Run as a program, with the descriptor of a socket to its call.

The library prints to stdout, blocks, aborts on a failed assertion and has one endpoint for a whole process,
so it is kept away from the media clock and from other calls.
"""

import contextlib
import json
import re
import resource
import select
import socket
import sys
import time
from typing import Any

import pjsua2 as pj

from linesim.transports.pjsip.protocol import LINGER_S, DialRequest, EngineEvent, encode_line

_POLL_MS = 10
_MESSAGE_LOG_LEVEL = 4
_LOGGED = re.compile(r"[. ]*([TR])X \d+ bytes [^\n]*\n(.*)\n--end msg--\s*", re.DOTALL)
_FINAL_RESPONSE = re.compile(
    r"SIP/2\.0 (?:(?!40[17])[2-6].*\nCSeq: *\d+ +BYE|[3-6].*\nCSeq: *\d+ +INVITE)", re.DOTALL | re.IGNORECASE
)


class _ParentChannel:
    def __init__(self, channel: socket.socket) -> None:
        self._channel, self._lines = channel, channel.makefile("rb")

    def tell(self, news: EngineEvent) -> None:
        with contextlib.suppress(OSError):
            self._channel.sendall(encode_line(news))

    def read(self) -> Any:
        try:
            return json.loads(self._lines.readline())
        except (OSError, ValueError):
            return None

    def ask(self, news: EngineEvent) -> Any:
        self.tell(news)
        return self.read()

    def has_hung_up(self) -> bool:
        return bool(select.select([self._channel], [], [], 0)[0])


class _MessageLog(pj.LogWriter):  # type: ignore[misc]
    """Only the log has every message whole: callbacks miss an ACK, and drop SDP of over 1024 bytes."""

    def __init__(self, owner: _ParentChannel) -> None:
        super().__init__()
        self._owner = owner
        self.last_received = ""

    def write(self, entry: Any) -> None:
        if found := _LOGGED.fullmatch(entry.msg):
            self._owner.tell(EngineEvent("sent" if found[1] == "T" else "received", found[2]))
            if found[1] == "R":
                self.last_received = found[2]


class _Pjsua2Call(pj.Call):  # type: ignore[misc]
    def __init__(self, account: Any, owner: _ParentChannel, offer: str) -> None:
        super().__init__(account)
        self._owner = owner
        self._ready: str | None = offer

    def onCallSdpCreated(self, event: Any) -> None:
        sdp, self._ready = self._ready or self._owner.ask(EngineEvent("offer")), None
        if sdp:
            event.sdp.wholeSdp = sdp

    def onCallRxOffer(self, event: Any) -> None:
        self._ready = self._owner.ask(EngineEvent("answer"))
        if self._ready is None:
            event.statusCode = pj.PJSIP_SC_NOT_ACCEPTABLE_HERE

    def onCallTransferRequest(self, event: Any) -> None:
        """If it accepted, PJSIP would dial whatever number the far end named."""
        event.statusCode = pj.PJSIP_SC_DECLINE
        self._owner.tell(EngineEvent("transfer"))

    def onCallState(self, event: Any) -> None:
        info = self.getInfo()
        if info.state == pj.PJSIP_INV_STATE_CONFIRMED:
            self._owner.tell(EngineEvent("confirmed"))
        elif info.state == pj.PJSIP_INV_STATE_DISCONNECTED:
            self._owner.tell(EngineEvent("ended", f"{info.lastStatusCode} {info.lastReason}"))


def _create_library(endpoint: Any) -> None:
    """To seed its random numbers, PJSIP looks up this machine's name and probes the route to a public address.

    No setting stops that, but it does without both when it can open no descriptor.
    """
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (0, limits[1]))
    try:
        endpoint.libCreate()
    except pj.Error:  # a build on epoll or kqueue needs a descriptor of its own
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
        endpoint.libCreate()
    resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def _start_library(endpoint: Any, log: _MessageLog, order: DialRequest) -> None:
    config = pj.EpConfig()
    config.uaConfig.threadCnt = config.medConfig.threadCnt = 0
    config.uaConfig.userAgent = f"linesim (PJSIP {endpoint.libVersion().full})"
    config.logConfig.level = config.logConfig.consoleLevel = _MESSAGE_LOG_LEVEL
    config.logConfig.decor, config.logConfig.writer = 0, log.__disown__()  # the endpoint deletes its writer
    endpoint.libInit(config)
    transport = pj.TransportConfig()
    transport.boundAddress, transport.publicAddress = order.host, order.public_host
    kind = pj.PJSIP_TRANSPORT_TCP if order.transport == "tcp" else pj.PJSIP_TRANSPORT_UDP
    endpoint.transportCreate(kind, transport)
    endpoint.libStart()
    endpoint.audDevManager().setNoDev()


def _create_account(order: DialRequest) -> Any:
    config = pj.AccountConfig()
    config.idUri, config.natConfig.sipOutboundUse = f"<{order.caller}>", 0
    for route in order.routes:
        config.sipConfig.proxies.append(route)
    if order.credentials:
        username, password = order.credentials
        config.sipConfig.authCreds.append(pj.AuthCredInfo("digest", "*", username, 0, password))
    media = config.mediaConfig
    media.useLoopMedTp, media.enableLoopback = True, False  # its own stream gets no socket, and goes nowhere
    media.lockCodecEnabled = False
    media.transportConfig.boundAddress = media.transportConfig.publicAddress = order.host
    account = pj.Account()
    account.create(config)
    return account


def _dial(call: _Pjsua2Call, order: DialRequest) -> None:
    options = pj.CallOpParam(True)
    options.opt.videoCount = 0
    for name, value in order.headers:
        header = pj.SipHeader()
        header.hName, header.hValue = name, value
        options.txOption.headers.append(header)
    call.makeCall(f"<{order.uri}>", options)


def _hang_up(endpoint: Any, call: _Pjsua2Call, log: _MessageLog) -> None:
    if call.isActive():
        log.last_received, deadline = "", time.monotonic() + LINGER_S
        call.hangup(pj.CallOpParam())
        while time.monotonic() < deadline and not _FINAL_RESPONSE.match(log.last_received):
            endpoint.libHandleEvents(_POLL_MS)


def _run_call(endpoint: Any, owner: _ParentChannel, order: DialRequest) -> None:
    log = _MessageLog(owner)
    _start_library(endpoint, log, order)
    account = _create_account(order)
    call = _Pjsua2Call(account, owner, order.offer)
    if not owner.has_hung_up():
        _dial(call, order)
    while not owner.has_hung_up():
        endpoint.libHandleEvents(_POLL_MS)
    _hang_up(endpoint, call, log)


def main(descriptor: int) -> None:
    owner = _ParentChannel(socket.socket(fileno=descriptor))
    if (order := owner.read()) is None:
        return
    endpoint = pj.Endpoint()
    _create_library(endpoint)
    try:
        _run_call(endpoint, owner, DialRequest(*order))
    except pj.Error as error:
        owner.tell(EngineEvent("failed", error.reason))
    endpoint.libDestroy(pj.PJSUA_DESTROY_NO_NETWORK)


if __name__ == "__main__":
    main(int(sys.argv[1]))

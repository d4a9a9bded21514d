"""The data channels of a participant, which carry key presses, the agent's RPC requests and its log."""

import asyncio
import json
from collections.abc import Callable

from aiortc import RTCDataChannel, RTCDataChannelParameters
from google.protobuf.message import DecodeError
from livekit.protocol import models

from linesim.transports.connection import DIGITS, Inbound, Target
from linesim.transports.livekit.rooms import CALLER_IDENTITY
from linesim.transports.livekit.session_log import SessionLog
from linesim.transports.tools import answer_tool
from linesim.transports.webrtc.peer import PeerConnection

_RELIABLE, _LOSSY = "_reliable", "_lossy"
_MAX_WAITING = _MAX_OPEN_REQUESTS = 100
_MAX_BUFFERED_BYTES = 1 << 20
_MAX_RPC_BYTES = 15 << 10
_APPLICATION_ERROR, _RESPONSE_TOO_LARGE = 1500, 1504  # These are the codes of LiveKit's `RpcError`.


class DataChannels:
    """Sends on the publisher's connection, and receives on both."""

    def __init__(
        self,
        target: Target,
        inbound: Inbound,
        publisher: PeerConnection,
        subscriber: PeerConnection,
        on_open: Callable[[], None],
    ) -> None:
        self.log = SessionLog(inbound, self._send)
        self._settings, self._inbound = target.settings, inbound
        self._waiting: list[bytes] = []
        self._answers: set[asyncio.Task[None]] = set()
        self._reliable = RTCDataChannel(publisher.sctp, RTCDataChannelParameters(_RELIABLE))
        # The server counts a connection as established only once both channels are open.
        lossy = RTCDataChannel(
            publisher.sctp, RTCDataChannelParameters(_LOSSY, maxRetransmits=0, ordered=False)
        )
        self._listen(self._reliable)
        self._listen(lossy)
        self._reliable.on("open", self._send_waiting)
        self._reliable.on("open", on_open)
        subscriber.sctp.on("datachannel", self._listen)

    @property
    def is_open(self) -> bool:
        return self._reliable.readyState == "open"

    def press(self, digit: str) -> None:
        self._send(models.DataPacket(sip_dtmf=models.SipDTMF(code=DIGITS.index(digit), digit=digit)))

    async def close(self) -> None:
        for task in self._answers:
            task.cancel()
        await asyncio.gather(*self._answers, return_exceptions=True)

    def _listen(self, channel: RTCDataChannel) -> None:
        if channel.label in (_RELIABLE, _LOSSY):
            channel.on("message", self._receive)

    def _send(self, packet: models.DataPacket) -> None:
        packet.participant_identity = CALLER_IDENTITY
        if len(self._waiting) < _MAX_WAITING and self._reliable.bufferedAmount < _MAX_BUFFERED_BYTES:
            self._waiting.append(packet.SerializeToString())
        self._send_waiting()

    def _send_waiting(self) -> None:
        while self._waiting and self.is_open:
            self._reliable.send(self._waiting.pop(0))

    def _receive(self, data: bytes | str) -> None:
        try:
            packet = models.DataPacket.FromString(data.encode() if isinstance(data, str) else data)
        except DecodeError:
            self.log.mark_incomplete("a message on the data channel could not be read.")
            return
        match packet.WhichOneof("value"):
            case "sip_dtmf":
                self._inbound.pressed(packet.sip_dtmf.digit)
            case "rpc_request":
                self._on_request(packet.rpc_request, packet.participant_identity)
            case "encrypted_packet":
                self.log.mark_incomplete("the agent encrypts its data from end to end.")
            case _:
                self.log.read(packet)

    def _on_request(self, request: models.RpcRequest, sender: str) -> None:
        self.log.add_rpc(request.method, request.payload)
        if len(self._answers) < _MAX_OPEN_REQUESTS:
            ack = models.RpcAck(request_id=request.id)
            self._send(models.DataPacket(rpc_ack=ack, destination_identities=[sender]))
            task = asyncio.create_task(self._answer(request, sender))
            self._answers.add(task)
            task.add_done_callback(self._answers.discard)

    async def _answer(self, request: models.RpcRequest, sender: str) -> None:
        result, is_error = await answer_tool(self._settings, request.method)
        text = result if isinstance(result, str) else json.dumps(result, default=str)
        response = models.RpcResponse(request_id=request.id)
        if len(text.encode()) > _MAX_RPC_BYTES:
            response.error.code, response.error.message = _RESPONSE_TOO_LARGE, "Response payload too large"
            self._inbound.warn(
                f"An answer in tool_results is over LiveKit's limit of {_MAX_RPC_BYTES >> 10} kB."
            )
        elif is_error:
            response.error.code, response.error.message = _APPLICATION_ERROR, text
        else:
            response.payload = text
        self._send(models.DataPacket(rpc_response=response, destination_identities=[sender]))

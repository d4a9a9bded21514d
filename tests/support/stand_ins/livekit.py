"""A stand-in for LiveKit: the server of `livekit_server`, with an agent that lives in the test's own process."""

import asyncio
import itertools
import json

from aiortc.rtp import RtpPacket as RelayedPacket
from livekit.protocol import models, rtc
from livekit.protocol.agent_pb import agent_session as session

from linesim.clock import now
from linesim.line.codecs import OPUS
from linesim.line.network import WireFormat
from linesim.transports.rtp.packet import RtpPacket
from linesim.transports.rtp.receiver import RtpReceiver
from tests.support.livekit_server.participant import Participant
from tests.support.livekit_server.room import Member, new_sid
from tests.support.livekit_server.server import Server
from tests.support.stand_ins.base import KEY, SocketStandIn

API_KEY, AGENT_NAME = "APIstandin4c7d", "receptionist"
Info, Event = models.ParticipantInfo, session.AgentSessionEvent


class PublishedTrack:
    """An audio track of a member that lives in this process."""

    def __init__(self, room, member, name="roomio_audio", **fields):
        self._room, self._member, self._numbers = room, member, itertools.count()
        self.info = models.TrackInfo(type=models.AUDIO, source=models.MICROPHONE, name=name, **fields)
        room.publish(member, self.info)

    def send(self, packet):
        number = next(self._numbers)
        relayed = RelayedPacket(111, 0, number & 0xFFFF, 960 * number, 0, packet.payload)
        if not packet.lost:
            self._room.forward_rtp(self._member, self.info.sid, relayed)


class AgentCall(Member):
    """An agent that joins the room when `open` is called, and reports as `livekit-agents` does."""

    wire = WireFormat(OPUS, digits=True)

    def __init__(self, room, dispatch):
        super().__init__(Info(identity="agent-1", kind=Info.AGENT, state=Info.ACTIVE))
        self.room, self.dispatch = room, dispatch
        self.hosts_session = self.sends_history = True
        self.caller = self.inbound = None
        self.history = []
        self._caller_joined = asyncio.Event()
        self._responses = {}

    @property
    def call_id(self):
        return self.caller and self.caller.info.attributes.get("linesim_call_id")

    async def open(self, inbound):
        self.inbound, self._receiver = inbound, RtpReceiver(inbound)
        self._receiver.codecs = {111: OPUS}
        self.room.join(self)
        await self._caller_joined.wait()
        self.voice = self.publish_voice()
        await self.caller.subscribed.wait()
        self.set_state("listening")

    def publish_voice(self):
        return PublishedTrack(self.room, self)

    def send(self, packet):
        self.voice.send(packet)

    def press(self, digit, duration_ms):
        self.send_data(sip_dtmf=models.SipDTMF(digit=digit))

    async def close(self):
        self.room.leave(self)

    def drop(self):
        self.caller.request.transport.abort()

    def send_unknown(self):
        self.caller.send(refresh_token="refreshed-token-5e1f")
        self.send_data(user=models.UserPacket(payload=b"?", topic="not.yet.invented"))

    def transfer(self, number, status="active"):
        attributes = {"sip.phoneNumber": number, "sip.callStatus": status}
        phone = Member(Info(identity="front-desk", kind=Info.SIP, state=Info.ACTIVE, attributes=attributes))
        self.room.join(phone)
        return phone

    def set_state(self, state):
        self.info.attributes["lk.agent.state"] = state
        self.room.update(self)
        self.report(agent_state_changed=Event.AgentStateChanged(new_state=f"AS_{state.upper()}"))

    def heard(self, text):
        for words, is_final in ((text[:4], False), (text, True)):
            self.transcribe(words, self.caller.info.identity, is_final)
            self.report(
                user_input_transcribed=Event.UserInputTranscribed(transcript=words, is_final=is_final)
            )

    def said(self, text):
        self.transcribe(text, self.info.identity, False)
        message = session.ChatMessage(role=session.ASSISTANT, content=[{"text": text}])
        self.report(conversation_item_added={"item": {"message": message}})

    def start_tool(self, name, args):
        call = session.FunctionCall(call_id=new_sid("call"), name=name, arguments=json.dumps(args))
        self.report(tool_execution_updated={"started": {"function_call": call}})
        return call

    async def call_tool(self, name, args):
        """The tool gets its result from the caller, by RPC."""
        call = self.start_tool(name, args)
        self._responses[call.call_id] = answered = asyncio.get_running_loop().create_future()
        self.send_data(
            rpc_request=models.RpcRequest(id=call.call_id, method=name, payload=call.arguments, version=1)
        )
        response = await answered
        self.history.append({"function_call": call})
        self.report(tool_execution_updated={"ended": {"call_id": call.call_id}})
        self.report(function_tools_executed={"function_calls": [call]})
        return response.payload or response.error.message

    def report(self, **event):
        self._send_session(event=Event(**event))

    def transcribe(self, text, speaker, is_final):
        attributes = {
            "lk.segment_id": f"{speaker}-{text[:4]}",
            "lk.transcription_final": str(is_final).lower(),
        }
        self.send_stream("lk.transcription", text.encode(), speaker, attributes=attributes, text_header={})

    def send_stream(self, topic, content, sender="", **header):
        stream_id = new_sid("ST")
        self.send_data(
            stream_header={"stream_id": stream_id, "topic": topic, **header}, participant_identity=sender
        )
        for index, start in enumerate(range(0, len(content), 50)):
            chunk = {"stream_id": stream_id, "chunk_index": index, "content": content[start : start + 50]}
            self.send_data(stream_chunk=chunk)
        self.send_data(stream_trailer={"stream_id": stream_id})

    def send_data(self, **fields):
        self.room.forward_data(self, models.DataPacket(**fields))

    def on_update(self, infos):
        if self.caller is None:
            self.caller = next((each for each in self.room.members if isinstance(each, Participant)), None)
        if self.caller is not None:
            self._caller_joined.set()
            if self.caller.info.state == Info.DISCONNECTED:
                self.inbound.end(
                    "the caller left", hung_up=self.caller.info.disconnect_reason == models.CLIENT_INITIATED
                )

    def on_track(self, owner, track):
        if isinstance(owner, Participant) and track.source == models.MICROPHONE:
            owner.send(track_subscribed=rtc.TrackSubscribed(track_sid=track.sid))

    def on_rtp(self, track_sid, packet):
        parsed = RtpPacket(111, packet.sequence_number, packet.timestamp, packet.ssrc, packet.payload)
        self._receiver.receive(parsed, now())

    def on_data(self, packet):
        match packet.WhichOneof("value"):
            case "sip_dtmf":
                self.inbound.pressed(packet.sip_dtmf.digit)
            case "rpc_response":
                self._responses.pop(packet.rpc_response.request_id).set_result(packet.rpc_response)
            case "stream_chunk" if self.sends_history:
                request = session.AgentSessionMessage.FromString(packet.stream_chunk.content).request
                response = {"request_id": request.request_id, "get_chat_history": {"items": self.history}}
                self._send_session(response=response)

    def on_removed(self, reason):
        self.inbound.end("the room was deleted", hung_up=True)

    def _send_session(self, **fields):
        if self.hosts_session:
            content = session.AgentSessionMessage(**fields).SerializeToString()
            self.send_stream("lk.agent.session", content, total_length=len(content), byte_header={})


class LiveKit(SocketStandIn):
    """`key` is the API secret. Its one worker takes the jobs for `worker_name`."""

    features = frozenset({"log", "tools", "transfer", "digits", "hang_up", "key", "packets"})
    server_type, call_type = Server, AgentCall
    worker_name, query = AGENT_NAME, f"?agent={AGENT_NAME}"
    server = None

    @property
    def open_sessions(self):
        return len(self.server.rooms)

    def routes(self):
        self.server = self.server_type(API_KEY, KEY, self._on_room)
        return self.server.routes()

    def target(self):
        variables = {"LIVEKIT_API_KEY": API_KEY, "LIVEKIT_API_SECRET": self.key}
        return self.target_at(f"livekit+ws://{self.origin}{self.query}", **variables)

    def _on_room(self, room, dispatch):
        if dispatch.agent_name == self.worker_name:
            self.calls.append(self.call_type(room, dispatch))
            self._on_call(self.calls[-1])


STAND_IN = LiveKit

"""Places a call to an agent on LiveKit: joins a fresh room as the caller, and follows the room until the call ends."""

import asyncio
from collections.abc import Coroutine, Iterable
from typing import Any

from livekit.protocol import models, rtc

from linesim.audio.samples import silence
from linesim.clock import TICK_S, now
from linesim.line.codecs import OPUS
from linesim.line.network import Packet, WireFormat
from linesim.transports.connection import CallFailed, Inbound, Target
from linesim.transports.livekit.data import DataChannels
from linesim.transports.livekit.mixer import AudioMixer
from linesim.transports.livekit.negotiation import Negotiator
from linesim.transports.livekit.participants import Participants
from linesim.transports.livekit.rooms import Room
from linesim.transports.livekit.signalling import SignalClient, SignallingEnded, reason_name
from linesim.transports.rtp.packet import PayloadFormats
from linesim.transports.webrtc import sdp
from linesim.transports.webrtc.call import WebRtcConnection, WebRtcMedia
from linesim.transports.webrtc.internals import Disconnection
from linesim.transports.webrtc.peer import CandidateGatherer, OfferedServer, PeerConnection

_JOIN_GRACE_S = 2.0
_LEAVE_GRACE_S = 1.0
_MAX_NAME_LENGTH = 100
_NO_MEDIA_ADVICE = "Check that the agent publishes an audio track, and that its audio output is enabled"
_CALLER_REMOVED = (models.ROOM_DELETED, models.PARTICIPANT_REMOVED)
_AGENT_LEFT_IN_ORDER = (models.UNKNOWN_REASON, models.CLIENT_INITIATED, *_CALLER_REMOVED)
_SERVER_FAULTS = (models.SERVER_SHUTDOWN, models.MIGRATION, models.ROOM_CLOSED)


class LiveKitCall(WebRtcConnection):
    """A `Connection` to an agent on LiveKit. The base class's peer connection is the publisher's."""

    _far_end = "the LiveKit server"
    _peer: PeerConnection
    _inbound: Inbound

    def __init__(self, target: Target) -> None:
        super().__init__()
        self.wire = WireFormat(OPUS, digits=True)
        self._target, self._room = target, Room(target)
        self._gatherer = CandidateGatherer(target, self._room.address.socket_url)
        self._participants = Participants()
        self._joining: asyncio.Task[rtc.JoinResponse] | None = None
        self._subscriptions: set[str] = set()
        self._is_subscriber_connected = self._is_heard = self._has_other_speaker = False
        self._failure: CallFailed | None = None
        self._settled = asyncio.Event()
        """This is set once the call is answered or has failed."""

    def press(self, digit: str, duration_ms: int) -> None:
        if self._answered:
            self._data.press(digit)

    async def _open(self, peer: PeerConnection, media: WebRtcMedia, inbound: Inbound) -> None:
        deadline = now() + self._target.answer_timeout_s
        inbound.no_media_advice = _NO_MEDIA_ADVICE
        self._subscriber = PeerConnection(self._on_disconnect)
        self._mixer = AudioMixer(self._subscriber, inbound)
        self._data = DataChannels(self._target, inbound, peer, self._subscriber, self._check_answered)
        self._signal = SignalClient(self._target, self._room, inbound)
        self._negotiator = Negotiator(
            self._signal, peer, self._subscriber, media.ssrc, self._mixer, self._on_described
        )
        self._joining = asyncio.create_task(self._join(deadline))
        media.set_formats(PayloadFormats({sdp.OPUS_TYPE: OPUS}), PayloadFormats())
        try:
            async with asyncio.timeout_at(deadline + TICK_S):  # A step that times out explains itself first.
                await self._start(await asyncio.shield(self._joining))
                await self._settled.wait()
        except TimeoutError:
            raise self._explain_timeout() from None
        if self._failure is not None:
            raise self._failure

    async def _join(self, deadline: float) -> rtc.JoinResponse:
        await self._room.create()
        self._inbound.note("ringing")
        return await self._signal.join(deadline)

    async def _start(self, joined: rtc.JoinResponse) -> None:
        self._spawn(self._signal.ping())
        servers = [
            OfferedServer(uri, server.username, server.credential)
            for server in joined.ice_servers
            for uri in server.urls
        ]
        async with asyncio.TaskGroup() as group:
            for peer in (self._peer, self._subscriber):
                group.create_task(self._guarded(self._gather(peer, servers)))
        await self._on_participants(joined.other_participants)
        await self._negotiator.publish()
        self._spawn(self._guarded(self._read_signals()))

    async def _gather(self, peer: PeerConnection, servers: list[OfferedServer]) -> None:
        await self._gatherer.run(peer, self._inbound)
        await self._gatherer.add_relay(peer, servers)

    async def _guarded(self, work: Coroutine[Any, Any, None]) -> None:
        """Run work in the background, and end the call if it fails."""
        try:
            await work
        except CallFailed as failure:
            self._failure = self._failure or failure
            self._fail(failure.reason.rstrip("."))
        except SignallingEnded as ended:
            self._fail(f"the LiveKit server {ended}")
        except sdp.UnusableSdp as refusal:
            self._fail(f"the LiveKit server's SDP {str(refusal).rstrip('.')}")

    async def _read_signals(self) -> None:
        while True:
            response = await self._signal.receive()
            match response.WhichOneof("message"):
                case "update":
                    await self._on_participants(response.update.participants)
                case "track_subscribed":
                    self._is_heard = True
                    self._check_answered()
                case "subscription_response" if (
                    response.subscription_response.err == models.SE_CODEC_UNSUPPORTED
                ):
                    self._fail("the agent's audio is in a codec that linesim cannot receive")
                case "mute" if response.mute.muted:
                    self._inbound.warn("The caller's microphone was muted through LiveKit's server API.")
                case "leave":
                    self._on_leave(response.leave.reason)
                case _:
                    await self._negotiator.handle(response)

    def _on_described(self, peer: PeerConnection, remote: sdp.RemoteTransport) -> None:
        self._spawn(self._guarded(self._connect(peer, remote)))

    async def _connect(self, peer: PeerConnection, remote: sdp.RemoteTransport) -> None:
        await peer.connect(remote, trickle=True)
        if peer is self._peer:
            await self._send_silence()
            return
        self._is_subscriber_connected = True
        self._spawn(self._mixer.report())
        self._spawn(peer.watch())
        await self._subscribe()
        self._check_answered()

    async def _send_silence(self) -> None:
        """Send silence until the call is answered. The server shows a track to the agent only once it has packets."""
        assert self._media is not None
        packet, due = Packet(OPUS.encoder().encode(silence(OPUS.packet_samples))[0], OPUS), now()
        while not self._answered:
            self._media.send(packet)
            due += TICK_S
            await asyncio.sleep(due - now())

    async def _subscribe(self) -> None:
        """Ask for the agent's new tracks. It starts to speak when we do, so the path for them must be ready."""
        tracks = [each for each in self._participants.agent_tracks() if each.sid not in self._subscriptions]
        if any(track.encryption for track in tracks):
            self._fail("the agent's audio is encrypted from end to end, which linesim cannot decrypt")
        elif tracks and self._is_subscriber_connected:
            self._subscriptions = {track.sid for track in self._participants.agent_tracks()}
            wanted = rtc.UpdateSubscription(track_sids=[track.sid for track in tracks], subscribe=True)
            await self._signal.send(subscription=wanted)

    async def _on_participants(self, infos: Iterable[models.ParticipantInfo]) -> None:
        participants = self._participants
        participants.update(infos)
        if self._answered and not self._inbound.ended.is_set():
            number = participants.dialled_number
            self._inbound.transferred_to = number and self._quote(number)
            if participants.is_dialled_number_connected:
                self._hang_up(keeps_caller=True)
        if participants.departed_agent is not None:
            self._on_agent_left(participants.departed_agent.disconnect_reason)
        if not self._has_other_speaker and (others := participants.other_speakers()):
            self._has_other_speaker = True
            self._inbound.warn(f'"{self._quote(others[0])}" is not an agent, so its audio is not recorded.')
        await self._subscribe()
        self._check_answered()

    def _check_answered(self) -> None:
        is_connected = self._is_subscriber_connected and self._data.is_open
        can_hear = self._is_heard and self._participants.is_agent_ready
        if is_connected and can_hear and not self._settled.is_set():
            assert self._media is not None
            self._settled.set()
            self._begin(self._peer, self._media)

    def _explain_timeout(self) -> CallFailed:
        within, name = f"within {self._target.answer_timeout_s:g} s", self._room.address.agent
        for peer in (self._peer, self._subscriber):
            if peer not in self._negotiator.described:
                return CallFailed(
                    f"the LiveKit server did not set up the call {within}. See its log.", "answer"
                )
            if peer.dtls.state != "connected":
                return peer.failure()
        if self._participants.agent is None:
            worker = (
                f'no worker took the job for the agent "{name}" {within}. '
                f'Check that a worker with agent_name="{name}" is connected to this server'
                if name
                else f"no worker took the job {within}. A worker that has an agent_name needs ?agent=NAME in "
                "the address. Otherwise check that it is connected to this server"
            )
            return CallFailed(f"{worker}, and that it is not above its load_threshold.", "answer")
        if not self._participants.is_agent_ready:
            problem = f"did not start its session {within}. See the worker's log, or raise answer_timeout_ms"
        elif not self._is_heard:
            problem = f"did not subscribe to the caller's audio {within}. Check its auto_subscribe"
        else:
            return CallFailed(f"the LiveKit server did not open the data channel {within}.", "answer")
        return CallFailed(f"the agent joined the room, but {problem}.", "answer")

    def _on_leave(self, reason: int) -> None:
        if reason in _CALLER_REMOVED:
            self._hang_up(keeps_caller=False)
        else:
            self._fail(f"the LiveKit server disconnected the caller ({reason_name(reason)})")

    def _on_agent_left(self, reason: int) -> None:
        if reason in _AGENT_LEFT_IN_ORDER:
            self._hang_up(keeps_caller=reason != models.ROOM_DELETED)
        elif reason in _SERVER_FAULTS:
            self._fail(f"the LiveKit server disconnected the agent ({reason_name(reason)})")
        else:
            self._end(f"the agent dropped out of the room without hanging up ({reason_name(reason)})")

    def _on_disconnect(self, how: Disconnection) -> None:
        """A server that closes a connection also sends `leave`, which has the reason and may come a little later."""
        if self._closing is None:
            self._spawn(self._fail_after(_LEAVE_GRACE_S if how == "closed" else 0))

    async def _fail_after(self, delay_s: float) -> None:
        await asyncio.sleep(delay_s)
        self._fail("the WebRTC connection to the LiveKit server was lost")

    def _hang_up(self, *, keeps_caller: bool) -> None:
        """End the call by the agent's doing. A dialled number is a transfer only if the caller stays in the room."""
        if not (keeps_caller or self._inbound.ended.is_set()):
            self._inbound.transferred_to = None
        is_transfer = self._inbound.transferred_to is not None
        self._end("the agent transferred the call" if is_transfer else "the agent hung up", hung_up=True)

    def _fail(self, reason: str) -> None:
        """End the call for a cause that is not the agent's fault."""
        if self._answered and not self._inbound.ended.is_set():
            self._inbound.failed_locally = True
        self._end(reason)

    def _end(self, reason: str, *, hung_up: bool = False) -> None:
        if self._answered:
            self._inbound.end(reason, hung_up=hung_up)
        else:
            advice = " See the worker's log." if self._participants.departed_agent or hung_up else ""
            self._failure = self._failure or CallFailed(
                f"the call was not answered: {reason}.{advice}", "answer"
            )
            self._settled.set()

    def _quote(self, text: str) -> str:
        return self._room.redact(text)[:_MAX_NAME_LENGTH]

    async def _leave(self) -> None:
        if self._joining is None:
            return
        # A request that is abandoned halfway could create the room after we have deleted it.
        await asyncio.wait([self._joining], timeout=_JOIN_GRACE_S)
        self._joining.cancel()
        await asyncio.gather(self._joining, return_exceptions=True)
        if self._answered:
            await self._finish_log()
        await self._signal.leave()

    async def _finish_log(self) -> None:
        log = self._data.log
        stays_after_transfer = self._participants.is_dialled_number_connected and self._participants.agent
        if not self._inbound.ended.is_set() or stays_after_transfer:
            await log.finish_after_caller()
        elif self._inbound.hung_up:
            await log.finish_after_agent()
        else:
            log.mark_incomplete("the connection broke before the call was over.")
            log.finish()

    async def _release(self) -> None:
        if self._joining is not None:
            await asyncio.gather(
                self._room.delete(self._inbound), self._signal.close(), self._subscriber.close()
            )
            await self._data.close()

"""A client on `/rtc`: its signalling, and its two peer connections."""

import asyncio
import contextlib
import itertools

from aiohttp import WSMsgType
from livekit.protocol import models, rtc

from tests.support.livekit_server.peer import Peer
from tests.support.livekit_server.room import Member, new_sid

SERVER_INFO = models.ServerInfo(version="1.13.0", protocol=17, agent_protocol=1)
_PING_INTERVAL_S, _PING_TIMEOUT_S = 5, 15
_CHANNELS = {models.DataPacket.RELIABLE: "_reliable", models.DataPacket.LOSSY: "_lossy"}


class Participant(Member):
    """`requests` keeps every `SignalRequest`. `subscribed` is set once audio can reach the client."""

    def __init__(self, info, room, request, socket, addresses):
        super().__init__(info)
        self.room, self.request, self.socket = room, request, socket
        self.requests, self.subscribed = [], asyncio.Event()
        self._publisher, self._subscriber = Peer(addresses, self._take_rtp), Peer(addresses)
        self._publisher.on("datachannel", self._listen)
        self._subscriber.on("connectionstatechange", self._note_connection)
        self._channels = {kind: self._open_channel(kind) for kind in _CHANNELS}
        self._announced, self._published, self._subscriptions = {}, {}, {}
        self._available, self._new_tracks, self._early_data = {}, [], []
        self._signals, self._audio = asyncio.Queue(), asyncio.Queue()
        self._needs_offer, self._answered = asyncio.Event(), asyncio.Event()

    def send(self, **fields):
        self._signals.put_nowait(rtc.SignalResponse(**fields))

    async def run(self):
        """Joins the room, and returns once the client has left it."""
        self.info.state = models.ParticipantInfo.JOINED
        self.send(join=self._join_response())
        self.room.join(self)
        try:
            async with asyncio.TaskGroup() as group:
                jobs = (self._write_signals(), self._write_audio(), self._make_offers())
                tasks = [group.create_task(job) for job in jobs]
                async for frame in self.socket:
                    if frame.type is WSMsgType.BINARY:
                        self.requests.append(rtc.SignalRequest.FromString(frame.data))
                        await self._handle(self.requests[-1])
                for task in tasks:
                    task.cancel()
        finally:
            self.room.leave(self, models.SIGNAL_CLOSE)
            await asyncio.shield(asyncio.gather(self._publisher.close(), self._subscriber.close()))

    def on_update(self, infos):
        self.send(update=rtc.ParticipantUpdate(participants=infos))

    def on_track(self, owner, track):
        self._available[track.sid] = owner, track
        if self.request.query.get("auto_subscribe", "1") in ("1", "true"):
            self._subscribe([track.sid])

    def on_rtp(self, track_sid, packet):
        if track_sid in self._subscriptions:
            self._audio.put_nowait((self._subscriptions[track_sid], packet))

    def on_data(self, packet):
        channel = self._channels[packet.kind]
        if channel.readyState == "open":
            channel.send(packet.SerializeToString())
        elif packet.kind == models.DataPacket.RELIABLE:
            self._early_data.append(packet)

    def on_removed(self, reason):
        self.send(leave=rtc.LeaveRequest(reason=reason, action=rtc.LeaveRequest.DISCONNECT))

    def _join_response(self):
        return rtc.JoinResponse(
            room=self.room.info,
            participant=self.info,
            other_participants=[other.info for other in self.room.members],
            subscriber_primary=True,
            ping_interval=_PING_INTERVAL_S,
            ping_timeout=_PING_TIMEOUT_S,
            server_info=SERVER_INFO,
            server_version=SERVER_INFO.version,
        )

    async def _handle(self, request):
        match request.WhichOneof("message"):
            case "offer":
                await self._publisher.take_description(request.offer)
                await self._describe(self._publisher, "answer", rtc.PUBLISHER, request.offer.id)
            case "answer":
                await self._subscriber.take_description(request.answer)
                self._answered.set()
                self._note_connection()
            case "trickle":
                peer = self._publisher if request.trickle.target == rtc.PUBLISHER else self._subscriber
                await peer.take_candidate(request.trickle.candidateInit)
            case "add_track" if self.info.permission.can_publish:
                self._announce(request.add_track)
            case "subscription" if request.subscription.subscribe:
                self._subscribe(request.subscription.track_sids)
            case "update_metadata":
                self._update_metadata(request.update_metadata)
            case "ping_req":
                self.send(pong_resp=rtc.Pong(last_ping_timestamp=request.ping_req.timestamp))
            case "ping":
                self.send(pong=request.ping)
            case "leave":
                self.room.leave(self)
                self.on_removed(models.CLIENT_INITIATED)

    def _subscribe(self, track_sids):
        if self.info.permission.can_subscribe:
            self._new_tracks += [self._available.pop(sid) for sid in track_sids if sid in self._available]
            self._needs_offer.set()

    def _announce(self, wanted):
        track = models.TrackInfo(
            sid=new_sid("TR"),
            type=wanted.type,
            name=wanted.name,
            source=wanted.source,
            mime_type="audio/opus",
        )
        self._announced[wanted.cid] = track
        self.send(track_published=rtc.TrackPublishedResponse(cid=wanted.cid, track=track))

    def _update_metadata(self, update):
        reason = rtc.RequestResponse.NOT_ALLOWED
        if self.info.permission.can_update_metadata:
            reason = rtc.RequestResponse.OK
            self.info.attributes.update(update.attributes)
            self.room.update(self)
        self.send(request_response=rtc.RequestResponse(request_id=update.request_id, reason=reason))

    def _take_rtp(self, packet):
        """The others learn of a track when its first packet arrives, as on the real server."""
        if self not in self.room.members:
            return
        if packet.ssrc not in self._published:
            if (track := self._announced.pop(self._publisher.track_id_of(packet.ssrc), None)) is None:
                return
            self._published[packet.ssrc] = track.sid
            self.room.publish(self, track)
        self.room.forward_rtp(self, self._published[packet.ssrc], packet)

    def _listen(self, channel):
        kinds = [kind for kind, label in _CHANNELS.items() if label == channel.label]

        @channel.on("message")
        def forward(data):
            if kinds and self.info.permission.can_publish_data and self in self.room.members:
                packet = models.DataPacket.FromString(data)
                packet.kind = kinds[0]
                self.room.forward_data(self, packet)

    def _open_channel(self, kind):
        if kind == models.DataPacket.LOSSY:
            return self._subscriber.createDataChannel(_CHANNELS[kind], ordered=False, maxRetransmits=0)
        channel = self._subscriber.createDataChannel(_CHANNELS[kind])

        @channel.on("open")
        def send_early_data():
            while self._early_data:
                self.on_data(self._early_data.pop(0))

        return channel

    def _note_connection(self):
        if self._subscriber.connectionState != "connected" or self not in self.room.members:
            return
        if self.info.state != models.ParticipantInfo.ACTIVE:
            self.info.state = models.ParticipantInfo.ACTIVE
            self.room.update(self)
        if any(transceiver.currentDirection == "sendonly" for transceiver in self._subscriptions.values()):
            self.subscribed.set()

    async def _make_offers(self):
        """The first offer has only the data channels. Each later one adds the tracks that are new."""
        tracks = []
        for number in itertools.count(1):
            for owner, track in tracks:
                stream_id = f"{owner.info.sid}|{track.sid}"
                self._subscriptions[track.sid] = self._subscriber.add_audio(stream_id, track.sid)
            self._answered.clear()
            await self._describe(self._subscriber, "offer", rtc.SUBSCRIBER, number)
            await self._answered.wait()
            for owner, track in tracks:
                if isinstance(owner, Participant):
                    owner.send(track_subscribed=rtc.TrackSubscribed(track_sid=track.sid))
            while not self._new_tracks:
                self._needs_offer.clear()
                await self._needs_offer.wait()
            tracks, self._new_tracks = self._new_tracks, []

    async def _describe(self, peer, kind, target, number):
        sdp, candidates = await peer.describe()
        self.send(**{kind: rtc.SessionDescription(type=kind, sdp=sdp, id=number)})
        for candidate in candidates:
            self.send(trickle=rtc.TrickleRequest(candidateInit=candidate, target=target))

    async def _write_signals(self):
        with contextlib.suppress(ConnectionError):
            while True:
                response = await self._signals.get()
                await self.socket.send_bytes(response.SerializeToString())
                if response.HasField("leave"):
                    await self.socket.close()

    async def _write_audio(self):
        with contextlib.suppress(ConnectionError):
            while True:
                await self._subscriber.send_rtp(*await self._audio.get())

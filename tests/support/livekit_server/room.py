"""A room, which passes each member's state, audio and data on to the others."""

import secrets

from livekit.protocol import models


def new_sid(prefix):
    return f"{prefix}_{secrets.token_hex(6)}"


class Member:
    """One participant of a room. A subclass overrides the events that it needs."""

    def __init__(self, info):
        self.info = info
        info.sid = info.sid or new_sid("PA")

    def on_update(self, infos):
        """These participants have joined, changed or left."""

    def on_track(self, owner, track):
        """Another member has published a track, or had done so before this one joined."""

    def on_rtp(self, track_sid, packet):
        """`packet` is an `aiortc.rtp.RtpPacket`, with its sender's sequence number and timestamp."""

    def on_data(self, packet):
        """`packet` is a `DataPacket` for this member or for everyone."""

    def on_removed(self, reason):
        """The server has put this member out of the room."""


class Room:
    def __init__(self, name, on_deleted):
        self.name, self.members = name, []
        self.info = models.Room(sid=new_sid("RM"), name=name)
        self._on_deleted = on_deleted

    def others(self, member):
        return [each for each in self.members if each is not member]

    def join(self, member):
        """Whoever makes an in-process member chooses its state. Clients only heed one that is `ACTIVE`."""
        self.members.append(member)
        self.update(member)
        for other in self.others(member):
            for track in other.info.tracks:
                member.on_track(other, track)

    def update(self, member):
        member.info.version += 1
        for each in list(self.members):
            each.on_update([member.info])

    def leave(self, member, reason=models.CLIENT_INITIATED):
        if member in self.members:
            self.members.remove(member)
            member.info.state, member.info.disconnect_reason = models.ParticipantInfo.DISCONNECTED, reason
            self.update(member)

    def remove(self, member, reason=models.PARTICIPANT_REMOVED):
        self.leave(member, reason)
        member.on_removed(reason)

    def delete(self, reason=models.ROOM_DELETED):
        self._on_deleted(self)
        members, self.members = self.members, []
        for member in members:
            member.on_removed(reason)

    def publish(self, member, track):
        track.sid = track.sid or new_sid("TR")
        member.info.tracks.append(track)
        member.info.is_publisher = True
        self.update(member)
        for other in self.others(member):
            other.on_track(member, track)

    def forward_rtp(self, member, track_sid, packet):
        for other in self.others(member):
            other.on_rtp(track_sid, packet)

    def forward_data(self, member, packet):
        """The server states who sent a packet, except that an agent may open a text stream in another's name."""
        is_agent = member.info.kind == models.ParticipantInfo.AGENT
        if not (is_agent and packet.participant_identity and packet.stream_header.HasField("text_header")):
            packet.participant_identity = member.info.identity
        packet.participant_sid = member.info.sid
        for other in self.others(member):
            if not packet.destination_identities or other.info.identity in packet.destination_identities:
                other.on_data(packet)

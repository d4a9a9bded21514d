"""Keeps track of who is in the room: the agent, the avatars that speak for it, and anyone whom it dials."""

from collections.abc import Iterable

from livekit.protocol import models

from linesim.transports.livekit.rooms import CALLER_IDENTITY

_Info = models.ParticipantInfo

_STATE, _ON_BEHALF = "lk.agent.state", "lk.publish_on_behalf"
_MAX_PARTICIPANTS = 100


class Participants:
    """The other participants, as the server's updates describe them."""

    def __init__(self) -> None:
        self.departed_agent: _Info | None = None
        """The last update of the agent, once no agent is left in the room."""
        self._present: dict[str, _Info] = {}
        self._departed: set[str] = set()

    def update(self, infos: Iterable[_Info]) -> None:
        """Apply updates, which the server may send out of order."""
        for info in infos:
            known = self._present.get(info.sid)
            if info.identity == CALLER_IDENTITY or info.sid in self._departed:
                continue
            if info.state == _Info.DISCONNECTED:
                self._remove(info)
            elif info.version >= known.version if known else len(self._present) < _MAX_PARTICIPANTS:
                self._present[info.sid] = info

    @property
    def agent(self) -> _Info | None:
        return next(filter(_is_agent, self._present.values()), None)

    @property
    def agent_state(self) -> str | None:
        """The state that the agent's session reports, such as "listening"."""
        return None if self.agent is None else self.agent.attributes.get(_STATE)

    @property
    def is_agent_ready(self) -> bool:
        """Whether its session has started. With no state, audio counts, which is when LiveKit's SIP service answers."""
        if state := self.agent_state:
            return state != "initializing"
        return self.agent is not None and bool(self.agent_tracks())

    def agent_tracks(self) -> list[models.TrackInfo]:
        """Return the audio tracks of agents and their avatars. Another person's speech is never the agent's."""
        speakers = (info for info in self._present.values() if _speaks_for_agent(info))
        return [track for info in speakers for track in _audio_tracks(info)]

    def other_speakers(self) -> list[str]:
        """Return the identities of those who publish audio, and are neither the agent's nor on a phone."""
        others = (info for info in self._present.values() if not _speaks_for_agent(info))
        return [info.identity for info in others if info.kind != _Info.SIP and _audio_tracks(info)]

    @property
    def dialled_number(self) -> str | None:
        """The number of a phone participant, whom the agent has brought into the room for a transfer."""
        phone = self._phone
        return None if phone is None else phone.attributes.get("sip.phoneNumber") or phone.identity

    @property
    def is_dialled_number_connected(self) -> bool:
        return self._phone is not None and self._phone.attributes.get("sip.callStatus") == "active"

    @property
    def _phone(self) -> _Info | None:
        return next((info for info in self._present.values() if info.kind == _Info.SIP), None)

    def _remove(self, info: _Info) -> None:
        known = self._present.pop(info.sid, None)
        if len(self._departed) < _MAX_PARTICIPANTS:
            self._departed.add(info.sid)
        if _is_agent(known or info) and self.agent is None:
            self.departed_agent = info


def _is_agent(info: _Info) -> bool:
    return info.kind == _Info.AGENT and _ON_BEHALF not in info.attributes


def _speaks_for_agent(info: _Info) -> bool:
    return info.kind == _Info.AGENT or _ON_BEHALF in info.attributes


def _audio_tracks(info: _Info) -> list[models.TrackInfo]:
    return [track for track in info.tracks if track.type == models.AUDIO]

"""What the gateway reports about a server (a guild), and finding its parts by id or by name."""

from collections.abc import Container, Iterable
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, Field, PrivateAttr

Snowflake = Annotated[int, Field(ge=0, lt=1 << 64)]

VOICE_CHANNEL = 2
CHANNELS_WITH_MESSAGES = (0, VOICE_CHANNEL, 5)


class Named(BaseModel):
    """Something that the user may refer to by its id or by a name."""

    id: Snowflake
    name: str = ""

    def matches(self, wanted: str) -> bool:
        return wanted == str(self.id) or _fold(wanted) in map(_fold, filter(None, self._names()))

    def _names(self) -> Iterable[str | None]:
        return [self.name]


NamedT = TypeVar("NamedT", bound=Named)


class User(Named):
    """An account. `nick` is its name in this server, which Discord sends as a part of the member."""

    name: str = Field(default="", alias="username")
    global_name: str | None = None
    discriminator: str = "0"
    nick: str | None = None

    def _names(self) -> Iterable[str | None]:
        return [self.name, f"{self.name}#{self.discriminator}", self.global_name, self.nick]


class Member(BaseModel):
    """An account's membership of a server."""

    user: User
    nick: str | None = None


class Channel(Named):
    """A channel of any type."""

    type: int


class VoiceState(BaseModel):
    """Which voice channel a member is in. `mute`, `deaf` and `suppress` are imposed by the server."""

    user_id: Snowflake
    guild_id: Snowflake | None = None
    channel_id: Snowflake | None = None
    session_id: str = ""
    member: Member | None = None
    mute: bool = False
    deaf: bool = False
    suppress: bool = False
    self_deaf: bool = False


class Guild(Named):
    """A server as it was when the bot logged in, and who has been in its voice channels since."""

    channels: list[Channel] = []
    members: list[Member] = []
    voice_states: list[VoiceState] = []
    _users: dict[int, User] = PrivateAttr(default_factory=dict)
    _states: dict[int, VoiceState] = PrivateAttr(default_factory=dict)

    def model_post_init(self, context: Any) -> None:
        for member in self.members:
            self._remember(member)
        for state in self.voice_states:
            self.update(state)

    def update(self, state: VoiceState) -> None:
        self._states[state.user_id] = state
        if state.member is not None:
            self._remember(state.member)

    def state_of(self, user_id: int) -> VoiceState:
        return self._states.get(user_id) or VoiceState(user_id=user_id)

    def users_in(self, channel_id: int) -> list[User]:
        present = (state.user_id for state in self._states.values() if state.channel_id == channel_id)
        return [self._users.get(user_id) or User(id=user_id) for user_id in present]

    def channels_of(self, types: Container[int]) -> list[Channel]:
        return [channel for channel in self.channels if channel.type in types]

    def _remember(self, member: Member) -> None:
        self._users[member.user.id] = member.user.model_copy(update={"nick": member.nick})


def matching(wanted: str, candidates: Iterable[NamedT]) -> list[NamedT]:
    """Return the one that has this id, or else all that have this name."""
    found = [each for each in candidates if each.matches(wanted)]
    return [each for each in found if str(each.id) == wanted] or found


def _fold(name: str) -> str:
    return name.lstrip("@#").casefold()

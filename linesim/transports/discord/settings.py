"""Reads the address `discord:GUILD/CHANNEL`, its settings and the bots' tokens."""

from dataclasses import dataclass, field, replace
from typing import Annotated, NamedTuple
from urllib.parse import parse_qsl, unquote

from pydantic import Field

from linesim.config.agent import read_plugin_settings
from linesim.errors import LinesimError
from linesim.line.network import Transmission
from linesim.transports.connection import Target
from linesim.transports.websocket.address import WEBHOOK_SCHEMES, normalise_url
from linesim.userfiles.validation import FileModel, Text

TOKEN_VARIABLE, ASIDE_TOKEN_VARIABLE, URL_VARIABLE = "DISCORD_TOKEN", "DISCORD_ASIDE_TOKEN", "DISCORD_API_URL"
VARIABLES = (TOKEN_VARIABLE, ASIDE_TOKEN_VARIABLE, URL_VARIABLE)

_DEFAULT_URL = "https://discord.com/api/v10"
_FORM = "discord:GUILD/CHANNEL?member=AGENT, with an id or a name for each"
_MAX_ADDRESS_LENGTH = 4000

_Name = Annotated[Text, Field(min_length=1, max_length=100)]


class DiscordSettings(FileModel):
    """The settings of a Discord call. The address's query may also give them, and then takes precedence."""

    member: _Name | None = None
    """The agent's user id or name. No other member is recorded."""
    summon: Annotated[Text, Field(min_length=1, max_length=1900)] | None = None
    """A message that is posted in each call, once the bot is in the voice channel."""
    summon_channel: _Name | None = None
    """Where that message is posted. The default is the voice channel's own chat."""
    transmit: Transmission = "sound"


class Token(NamedTuple):
    """A bot's token, and the variable or setting that it came from."""

    source: str
    value: str


@dataclass(frozen=True)
class Destination:
    """Where the agent is, and the bots that go there."""

    guild: str
    channel: str
    member: str
    settings: DiscordSettings
    api_url: str
    token: Token = field(repr=False)
    aside_token: Token | None = field(default=None, repr=False)


def read_destination(target: Target) -> Destination:
    """Raise `LinesimError` for a bad address, setting or token."""
    path, _, query = target.address.partition(":")[2].partition("?")
    names = [unquote(part).strip() for part in path.strip("/").split("/")]
    if len(names) != 2 or not all(names) or len(target.address) > _MAX_ADDRESS_LENGTH:
        raise LinesimError(f"The agent's address cannot be called. Write it as {_FORM}.")
    table = target.settings.transport_settings | dict(parse_qsl(query, keep_blank_values=True))
    settings = read_plugin_settings(DiscordSettings, table, "transport_settings")
    if settings.member is None:
        raise LinesimError(
            f"The agent's address does not say which member is the agent. Write it as {_FORM}."
        )
    if settings.summon_channel is not None and settings.summon is None:
        raise LinesimError('"summon_channel" needs "summon", which is the message to post there.')
    try:
        api_url = normalise_url(target.variables.get(URL_VARIABLE, _DEFAULT_URL).strip(), WEBHOOK_SCHEMES)
    except ValueError as error:
        raise LinesimError(f"{URL_VARIABLE} cannot be used: {error}") from None
    if target.settings.api_key:
        token = _read_token("api_key", target.settings.api_key)
    else:
        token = _read_token(TOKEN_VARIABLE, target.require(TOKEN_VARIABLE))
    destination = Destination(names[0], names[1], settings.member, settings, api_url.rstrip("/"), token)
    if ASIDE_TOKEN_VARIABLE not in target.variables:
        return destination
    aside_token = _read_token(ASIDE_TOKEN_VARIABLE, target.variables[ASIDE_TOKEN_VARIABLE])
    if aside_token.value == token.value:
        raise LinesimError(f"{ASIDE_TOKEN_VARIABLE} is the same as {token.source}. It needs a second bot.")
    return replace(destination, aside_token=aside_token)


def _read_token(source: str, text: str) -> Token:
    value = text.strip().removeprefix("Bot ")
    if not (value and value.isascii() and value.isprintable()):
        raise LinesimError(f"{source} should be a bot's token, which is printable ASCII on one line.")
    return Token(source, value)

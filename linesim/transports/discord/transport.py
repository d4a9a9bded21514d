"""The transport's entry in the registry. It says what to install if the optional packages are missing."""

from linesim.errors import LinesimError
from linesim.line.codecs import OPUS
from linesim.transports.connection import Target
from linesim.transports.discord.settings import VARIABLES, DiscordSettings
from linesim.transports.registry import Transport

_OPTIONAL_MODULES = ("davey", "nacl")


def discord_transport(target: Target) -> Transport:
    try:
        from linesim.transports.discord.call import DiscordCall
    except ModuleNotFoundError as error:
        if str(error.name).partition(".")[0] not in _OPTIONAL_MODULES:
            raise
        raise LinesimError(
            "A Discord call needs davey and PyNaCl. In linesim's checkout, run: pip install '.[discord]'"
        ) from None
    # A bot can be in only one voice channel of a server, and the agent would hear every call in a channel.
    return Transport(
        "discord", DiscordCall, OPUS.rate, max_calls=1, settings=DiscordSettings, variables=VARIABLES
    )

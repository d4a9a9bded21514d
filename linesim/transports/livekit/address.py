"""The address and the settings of an agent on LiveKit."""

import re
from dataclasses import dataclass
from typing import Annotated, Literal
from urllib.parse import parse_qsl, urlsplit

from pydantic import Field

from linesim.errors import LinesimError
from linesim.transports.connection import Target
from linesim.transports.websocket.address import SOCKET_SCHEMES, WEBHOOK_SCHEMES, normalise_url
from linesim.userfiles.validation import FileModel, Lowercase, Text

KEY_VARIABLE, SECRET_VARIABLE, URL_VARIABLE = "LIVEKIT_API_KEY", "LIVEKIT_API_SECRET", "LIVEKIT_URL"

_EXAMPLE = "Write it like livekit+wss://HOST?agent=NAME."


class LiveKitSettings(FileModel):
    """The `transport_settings` of an agent on LiveKit."""

    participant_kind: Annotated[Literal["standard", "sip"], Lowercase] = "standard"
    """The kind of participant that the caller joins as."""
    attributes: dict[str, Text] = Field(default={})
    """These are added to the caller's participant attributes."""


@dataclass(frozen=True)
class LiveKitAddress:
    """A server, and the agent to dispatch. An empty `agent` stands for the workers that have no name."""

    socket_url: str
    agent: str

    @classmethod
    def of(cls, target: Target) -> "LiveKitAddress":
        """Raise `LinesimError` if the address, or the variable that it relies on, cannot be used."""
        server, _, query = target.address.partition("+")[2].partition("?")
        parameters = parse_qsl(query, keep_blank_values=True)
        if [name for name, _ in parameters] not in ([], ["agent"]):
            raise LinesimError(f'A LiveKit address takes only the parameter "agent", once. {_EXAMPLE}')
        agent = parameters[0][1] if parameters else ""
        if parameters and not (agent and agent.isprintable()):
            raise LinesimError(
                "The LiveKit address has no name after agent=. Give one, or leave it out for automatic dispatch."
            )
        source = "The LiveKit address"
        if not server.partition(":")[2].strip("/"):
            source, server = URL_VARIABLE, target.require(URL_VARIABLE).strip()
        try:
            url = urlsplit(normalise_url(server, SOCKET_SCHEMES + WEBHOOK_SCHEMES))
        except ValueError as error:
            raise LinesimError(f"{source} cannot be used: {error}") from None
        if url.username is not None or url.query:
            raise LinesimError(
                f"{source} may hold no credentials. Put them in {KEY_VARIABLE} and {SECRET_VARIABLE}."
            )
        return cls(re.sub("^http", "ws", url.geturl().rstrip("/")), agent)

    @property
    def http_url(self) -> str:
        return re.sub("^ws", "http", self.socket_url)

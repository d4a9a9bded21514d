"""The Discord stand-in as the shared call suite uses it. The agent is a second copy of linesim's own client."""

import contextlib
import functools

from linesim.config.agent import AgentConfig
from linesim.transports.connection import CallFailed, Target
from tests.support import outside
from tests.support.discord_server.accounts import AGENT, BYSTANDER, CALLER, GUILD, TOKENS, VOICE_CHANNEL
from tests.support.stand_ins.base import KEY, StandIn


class AgentCall:
    """A member who joins the channel, and records the member `listens_to`."""

    call_id = None

    def __init__(self, server, token, listens_to):
        from linesim.transports.discord.call import DiscordCall

        self._server, self._listens_to = server, listens_to
        variables = {"DISCORD_TOKEN": token, "DISCORD_API_URL": server.api_url}
        address = f"discord:Test server/Front desk?member={listens_to}"
        call = DiscordCall(Target(address, "", settings=AgentConfig(), variables=variables))
        self._open, self.wire, self.send, self.close = call.open, call.wire, call.send, call.close

    async def open(self, inbound):
        with contextlib.suppress(CallFailed):  # The caller may have given up.
            await self._open(inbound)

    def drop(self):
        self._server.voice.client_of(self._listens_to).request.transport.abort()

    def send_unknown(self):
        self._server.gateway_of(self._listens_to).dispatch("NOT_YET_INVENTED", {"data": [1, {"a": None}]})
        self._server.voice.client_of(self._listens_to).send(99, {"data": [1, {"a": None}]})


class Discord(StandIn):
    """The agent joins when the caller does. With `joins_on="message"` it waits for a message instead."""

    features = frozenset({"hang_up", "key", "packets"})

    def __init__(self, key=KEY, address=None, joins_on="caller", variables=None, **settings):
        super().__init__(key, **settings)
        self._address, self._joins_on, self._variables = address, joins_on, variables or {}

    @functools.cached_property
    def server(self):
        outside.sdk("davey"), outside.sdk("nacl")
        from tests.support.discord_server.server import DiscordServer

        return DiscordServer()

    @property
    def open_sessions(self):
        return len({CALLER, BYSTANDER} & {*self.server.voice_states, *self.server.clients.values()})

    @contextlib.asynccontextmanager
    async def serve(self, on_call, port=0):
        def send_agent():
            on_call(AgentCall(self.server, TOKENS[AGENT], CALLER))

        if self._joins_on == "caller":
            self.server.on_join = lambda user: user == CALLER and send_agent()
        elif self._joins_on == "message":
            self.server.on_message = lambda message: send_agent()
        async with self.server.serve(port=port):
            variables = {"DISCORD_TOKEN": self.key, "DISCORD_API_URL": self.server.api_url} | self._variables
            address = self._address or f"discord:{GUILD}/{VOICE_CHANNEL}?member={AGENT}"
            yield Target(address, "", settings=self.settings, variables=variables)


STAND_IN = Discord

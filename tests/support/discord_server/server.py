"""Discord's HTTP API and gateway (version 10), for one server with one voice channel."""

import asyncio
import contextlib
import json
import secrets

from aiohttp import web

from tests.support.discord_server.accounts import GUILD, NAMES, TEXT_CHANNEL, TOKENS, VOICE_CHANNEL
from tests.support.discord_server.sockets import ClientSocket
from tests.support.discord_server.voice import VoiceClient, VoiceServer
from tests.support.stand_ins.base import HOST

_CHANNELS = [
    {"id": VOICE_CHANNEL, "type": 2, "name": "Front desk", "position": 0, "bitrate": 64_000, "user_limit": 0},
    {"id": TEXT_CHANNEL, "type": 0, "name": "general", "position": 1},
]


def user_of(token):
    return next((user for user, known in TOKENS.items() if known == token), None)


def user_json(user):
    return {"id": user, "username": NAMES[user], "discriminator": "0", "avatar": None, "bot": True}


def member_json(user):
    return {
        "user": user_json(user),
        "nick": None,
        "roles": [],
        "flags": 0,
        "joined_at": "2026-01-01T00:00:00+00:00",
    }


def reply(data, status=200):
    """discord.py takes a body for JSON only if its type names no character set."""
    return web.Response(body=json.dumps(data).encode(), status=status, content_type="application/json")


class GatewayClient(ClientSocket):
    def __init__(self, server):
        self._server, self.user, self.session_id = server, None, secrets.token_hex(16)

    def opening(self):
        self.write({"op": 10, "d": {"heartbeat_interval": 41_250}, "s": None, "t": None})

    def dispatch(self, event, data):
        self.sequence += 1
        self.write({"op": 0, "t": event, "s": self.sequence, "d": data})

    def handle(self, op, data):
        if op == 1 and self.acknowledges:
            self.write({"op": 11, "d": None, "s": None, "t": None})
        elif op == 2:
            self._identify(data["token"].removeprefix("Bot "))
        elif op == 4 and data["channel_id"] is None:
            self._server.disconnect(self.user)
        elif op == 4 and str(data["channel_id"]) == VOICE_CHANNEL:
            self._server.connect(self, data["self_deaf"])

    def closed(self):
        """A member stays in its voice channel unless it has asked to leave."""
        self._server.clients.pop(self, None)

    def _identify(self, token):
        server = self._server
        if user_of(token) is None:
            self.write(4004)
        elif server.logins_to_refuse:
            server.logins_to_refuse -= 1
            self.write({"op": 9, "d": False})
        else:
            self.user = server.clients[self] = user_of(token)
            session = {"session_id": self.session_id, "resume_gateway_url": server.gateway_url, "v": 10}
            account = {"user": user_json(self.user), "application": {"id": self.user, "flags": 0}}
            self.dispatch("READY", session | account | {"guilds": [{"id": GUILD, "unavailable": True}]})
            self.dispatch("GUILD_CREATE", server.guild_json(self.user))


class DiscordServer:
    """`on_join(user)` and `on_message(message)` are hooks. `imposed` holds fields of a user's voice state."""

    def __init__(self):
        self.voice = VoiceServer(int(VOICE_CHANNEL))
        self.clients, self.voice_states, self.imposed, self.messages = {}, {}, {}, []
        self.barred = set()
        self.logins_to_refuse, self.logins_left, self.message_statuses = 0, 1000, []
        self.on_join = self.on_message = lambda _: None

    @contextlib.asynccontextmanager
    async def serve(self, ssl_context=None, port=0):
        application = web.Application()
        application.add_routes(
            [
                web.get("/", self._socket),
                web.route("*", "/api/v10/{path:.*}", self._api),
            ]
        )
        runner = web.AppRunner(application, access_log=None, shutdown_timeout=0.1)
        await runner.setup()
        udp, _ = await asyncio.get_running_loop().create_datagram_endpoint(lambda: self.voice, (HOST, 0))
        try:
            await web.TCPSite(runner, HOST, port, ssl_context=ssl_context).start()
            self.origin, secure = f"{HOST}:{runner.addresses[0][1]}", "s" if ssl_context else ""
            self.api_url, self.gateway_url = (
                f"http{secure}://{self.origin}/api/v10",
                f"ws{secure}://{self.origin}",
            )
            yield self
        finally:
            udp.close()
            await runner.cleanup()

    def gateway_of(self, user):
        return next(client for client, each in self.clients.items() if each == user)

    def guild_json(self, user):
        states = [
            {key: value for key, value in each.items() if key not in ("member", "guild_id")}
            for each in self.voice_states.values()
        ]
        members = [member_json(each) for each in {user, *self.voice_states}]
        parts = {"channels": _CHANNELS, "members": members, "voice_states": states, "roles": [], "emojis": []}
        return {"id": GUILD, "name": "Test server", "unavailable": False, "member_count": len(NAMES)} | parts

    def connect(self, client, self_deaf):
        user, token = client.user, secrets.token_hex(8)
        if user in self.barred:
            return
        self.voice.sessions[user] = client.session_id, token
        state = {"guild_id": GUILD, "channel_id": VOICE_CHANNEL, "user_id": user, "member": member_json(user)}
        state |= {"session_id": client.session_id, "self_deaf": self_deaf, "self_mute": False}
        self.voice_states[user] = state | self.imposed.get(user, {})
        self.broadcast("VOICE_STATE_UPDATE", self.voice_states[user])
        client.dispatch("VOICE_SERVER_UPDATE", {"guild_id": GUILD, "token": token, "endpoint": self.origin})
        self.on_join(user)

    def disconnect(self, user):
        if (state := self.voice_states.pop(user, None)) is not None:
            self.broadcast("VOICE_STATE_UPDATE", state | {"channel_id": None})
            for client in [each for each in self.voice.clients if each.user_id == user]:
                client.closed()
                client.write(4014)

    def broadcast(self, event, data):
        for client in self.clients:
            client.dispatch(event, data)

    async def _socket(self, request):
        client = VoiceClient(self.voice) if request.query["v"] == "8" else GatewayClient(self)
        return await client.run(request)

    async def _api(self, request):
        token = request.headers.get("Authorization", "").removeprefix("Bot ")
        if (user := user_of(token)) is None:
            return reply({"message": f"401: {token} is unauthorized", "code": 0}, 401)
        match request.match_info["path"].split("/"):
            case ["gateway", "bot"]:
                limit = {
                    "total": 1000,
                    "remaining": self.logins_left,
                    "reset_after": 1000,
                    "max_concurrency": 1,
                }
                return reply({"url": self.gateway_url, "shards": 1, "session_start_limit": limit})
            case ["users", "@me"]:
                return reply(user_json(user))
            case ["oauth2", "applications", "@me"]:
                texts = dict.fromkeys(["name", "description", "verify_key"], "") | {"id": user, "icon": None}
                flags = dict.fromkeys(["bot_public", "bot_require_code_grant"], False)
                return reply(texts | flags | {"owner": user_json(user)})
            case ["channels", channel, "messages"] if not self.message_statuses:
                self.messages.append(await request.json() | {"channel_id": channel})
                self.on_message(self.messages[-1])
                return reply({"id": "1"})
            case ["channels", _, "messages"]:
                return reply({"message": "Refused"}, self.message_statuses.pop(0))
        return reply({"message": "404: Not Found"}, 404)

"""The HTTP side of the server: tokens, joining a room, and the Twirp services for rooms and dispatch."""

import json
import warnings

import jwt
from aiohttp import web
from google.protobuf import json_format
from livekit.protocol import agent_dispatch, models
from livekit.protocol import room as room_service

from tests.support.livekit_server.participant import Participant
from tests.support.livekit_server.room import Room, new_sid


class Server:
    """`on_room(room, dispatch)` is called for each agent that a room asks for. An empty name asks for any."""

    def __init__(self, key, secret, on_room, addresses=("127.0.0.1",)):
        self.key, self.secret, self.rooms = key, secret, {}
        self._on_room, self._addresses = on_room, list(addresses)

    def routes(self):
        methods = {
            "RoomService/CreateRoom": (room_service.CreateRoomRequest, self._create_room),
            "RoomService/DeleteRoom": (room_service.DeleteRoomRequest, self._delete_room),
            "RoomService/ListRooms": (room_service.ListRoomsRequest, self._list_rooms),
            "RoomService/ListParticipants": (room_service.ListParticipantsRequest, self._list_participants),
            "RoomService/RemoveParticipant": (room_service.RoomParticipantIdentity, self._remove_participant),
            "AgentDispatchService/CreateDispatch": (
                agent_dispatch.CreateAgentDispatchRequest,
                self._dispatch,
            ),
        }
        twirp = [web.post(f"/twirp/livekit.{name}", self._twirp(*each)) for name, each in methods.items()]
        return [web.get("/rtc", self._join), web.get("/rtc/validate", self._validate), *twirp]

    async def close(self):
        for room in list(self.rooms.values()):
            room.delete(models.SERVER_SHUTDOWN)

    def authorize(self, request):
        """Returns the claims of the request's token, or raises the refusal."""
        header = request.headers.get("Authorization", "")
        token = header.removeprefix("Bearer ") or request.query.get("access_token", "")
        try:
            if jwt.decode(token, options={"verify_signature": False}).get("iss") != self.key:
                raise web.HTTPUnauthorized(text="invalid API key")
            with warnings.catch_warnings(action="ignore", category=jwt.InsecureKeyLengthWarning):
                return {"video": {}} | jwt.decode(token, self.secret, ["HS256"], leeway=60)
        except jwt.InvalidTokenError as error:
            raise web.HTTPUnauthorized(text=f"invalid authorization token: {error}") from None

    def _authorize_join(self, request):
        claims = self.authorize(request)
        if not claims["video"].get("roomJoin"):
            raise web.HTTPUnauthorized(text="permissions denied")
        if not (claims.get("sub") and claims["video"].get("room")):
            raise web.HTTPBadRequest(text="the token needs an identity and a room")
        return claims

    async def _validate(self, request):
        self._authorize_join(request)
        return web.Response(text="success")

    async def _join(self, request):
        claims = self._authorize_join(request)
        socket = web.WebSocketResponse(compress=False, timeout=1)
        await socket.prepare(request)
        wanted = json_format.ParseDict(claims.get("roomConfig", {}), room_service.RoomConfiguration())
        room = self._open_room(claims["video"]["room"], wanted.agents)
        await Participant(_participant_info(claims), room, request, socket, self._addresses).run()
        return socket

    def _open_room(self, name, dispatches):
        """The dispatches act only if the room is new."""
        if (room := self.rooms.get(name)) is None:
            room = self.rooms[name] = Room(name, on_deleted=lambda room: self.rooms.pop(room.name, None))
            for dispatch in dispatches or [agent_dispatch.RoomAgentDispatch()]:
                self._on_room(room, dispatch)
        return room

    def _twirp(self, request_type, method):
        async def handle(request):
            grants, body = self.authorize(request)["video"], await request.read()
            if request.content_type == "application/json":
                reply = method(json_format.Parse(body, request_type()), grants)
                return web.json_response(json_format.MessageToDict(reply, preserving_proto_field_name=True))
            reply = method(request_type.FromString(body), grants)
            return web.Response(body=reply.SerializeToString(), content_type="application/protobuf")

        return handle

    def _existing(self, name):
        if name not in self.rooms:
            raise _twirp_error(web.HTTPNotFound, "not_found", "requested room does not exist")
        return self.rooms[name]

    def _create_room(self, request, grants):
        _require(grants.get("roomCreate"))
        return self._open_room(request.name, request.agents).info

    def _delete_room(self, request, grants):
        _require(grants.get("roomCreate"))
        self._existing(request.room).delete()
        return room_service.DeleteRoomResponse()

    def _list_rooms(self, request, grants):
        _require(grants.get("roomList"))
        rooms = [room.info for name, room in self.rooms.items() if not request.names or name in request.names]
        return room_service.ListRoomsResponse(rooms=rooms)

    def _list_participants(self, request, grants):
        _require_admin(request.room, grants)
        members = self.rooms[request.room].members if request.room in self.rooms else []
        return room_service.ListParticipantsResponse(participants=[member.info for member in members])

    def _remove_participant(self, request, grants):
        _require_admin(request.room, grants)
        room = self._existing(request.room)
        for member in room.members:
            if member.info.identity == request.identity:
                room.remove(member)
                return room_service.RemoveParticipantResponse()
        raise _twirp_error(web.HTTPNotFound, "not_found", "participant does not exist")

    def _dispatch(self, request, grants):
        _require_admin(request.room, grants)
        wanted = {"agent_name": request.agent_name, "metadata": request.metadata}
        self._on_room(self._open_room(request.room, []), agent_dispatch.RoomAgentDispatch(**wanted))
        return agent_dispatch.AgentDispatch(id=new_sid("AD"), room=request.room, **wanted)


def _participant_info(claims):
    grants = claims["video"]
    can_publish = grants.get("canPublish", True)
    permission = models.ParticipantPermission(
        can_subscribe=grants.get("canSubscribe", True),
        can_publish=can_publish,
        can_publish_data=grants.get("canPublishData", can_publish),
        can_update_metadata=grants.get("canUpdateOwnMetadata", False),
        can_manage_agent_session=grants.get("canManageAgentSession", False),
        agent=grants.get("agent", False),
    )
    return models.ParticipantInfo(
        identity=claims["sub"],
        name=claims.get("name"),
        kind=claims.get("kind", "standard").upper(),
        metadata=claims.get("metadata"),
        attributes=claims.get("attributes"),
        permission=permission,
    )


def _twirp_error(status, code, message):
    return status(text=json.dumps({"code": code, "msg": message}), content_type="application/json")


def _require(is_granted):
    if not is_granted:
        raise _twirp_error(web.HTTPUnauthorized, "unauthenticated", "permissions denied")


def _require_admin(room, grants):
    _require(grants.get("roomAdmin") and grants.get("room") == room)

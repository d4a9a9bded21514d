"""One call's room on LiveKit's server API: creating and deleting it, and the token with which the caller joins."""

import asyncio
import base64
import hmac
import json
import secrets
import time
from typing import Any

from google.protobuf.message import Message
from livekit.protocol import agent_dispatch, room

from linesim.httpclient import HttpReply, redact_url
from linesim.transports import web
from linesim.transports.agent_log.parse import dig, load_json
from linesim.transports.call_data import refuse_own_names
from linesim.transports.connection import CALL_ID_KEY, CallFailed, Inbound, Target
from linesim.transports.livekit.address import KEY_VARIABLE, SECRET_VARIABLE, LiveKitAddress, LiveKitSettings
from linesim.transports.websocket.address import check_headers
from linesim.transports.websocket.redaction import TraceRedactor

CALLER_IDENTITY = "linesim-caller"

_TOKEN_LIFETIME_S = 600  # A token is checked only when it is presented.
_CLOCK_SKEW_S = 60
_EMPTY_TIMEOUT_S, _DEPARTURE_TIMEOUT_S = 60, 5  # The server closes the room itself if linesim is killed.
_DELETE_TIMEOUT_S = 3.0
_MAX_ERROR_LENGTH = 300


class Room:
    """A room with a fresh name, since the server dispatches agents only when it creates a room."""

    def __init__(self, target: Target) -> None:
        """Raise `LinesimError` for a bad address, setting or key. This does no I/O."""
        self.address = LiveKitAddress.of(target)
        self.name = f"linesim-{secrets.token_hex(8)}"
        self._target, self._settings = target, target.read_settings(LiveKitSettings)
        self._key = target.require(KEY_VARIABLE).strip()
        self._secret = target.require(SECRET_VARIABLE).strip()
        self._tokens: list[str] = []
        self._may_exist = False
        check_headers(target.settings.headers)
        refuse_own_names(target.parameters, self._sip_attributes())

    async def create(self) -> None:
        """Create the room, which dispatches the agent. Raise `CallFailed` if the server refuses."""
        variables = self._target.settings.variables | self._target.parameters
        dispatch = agent_dispatch.RoomAgentDispatch(
            agent_name=self.address.agent, metadata=json.dumps(variables) if variables else ""
        )
        request = room.CreateRoomRequest(
            name=self.name,
            empty_timeout=_EMPTY_TIMEOUT_S,
            departure_timeout=_DEPARTURE_TIMEOUT_S,
            agents=[dispatch],
        )
        self._may_exist = True
        try:
            reply = await self._call("CreateRoom", request)
        except CallFailed as failure:
            self._may_exist = failure.stage == "answer"
            reason = f"the LiveKit server made no room: {failure.reason}"
            raise CallFailed(reason, failure.stage, failure.cause) from None
        if not reply.is_success:
            self._may_exist = reply.status >= 500
            raise self.explain_status(self.address.http_url, reply.status, reply.body)

    async def delete(self, inbound: Inbound) -> None:
        """Delete the room, which ends the agent's job. The agent may have deleted it already."""
        if not self._may_exist:
            return
        self._may_exist = False
        try:
            async with asyncio.timeout(_DELETE_TIMEOUT_S):
                reply = await self._call("DeleteRoom", room.DeleteRoomRequest(room=self.name))
            is_deleted = reply.is_success or reply.status == 404
        except (CallFailed, TimeoutError):
            is_deleted = False
        if not is_deleted:
            inbound.warn(f"The room {self.name} could not be deleted. LiveKit closes it once it is empty.")

    def join_headers(self) -> dict[str, str]:
        """Return the headers with which the caller joins."""
        grants = ("roomJoin", "canPublish", "canSubscribe", "canPublishData", "canManageAgentSession")
        return self._headers(
            sub=CALLER_IDENTITY,
            kind=self._settings.participant_kind,
            attributes=self._attributes(),
            video={"room": self.name} | dict.fromkeys(grants, True),
        )

    def redact(self, text: str) -> str:
        """Return the server's text without the keys, the tokens and unprintable characters."""
        values = [self._key, self._secret, *self._tokens]
        return TraceRedactor(self._target.settings.model_dump(), values=values).text(text)

    def explain_status(self, url: str, status: int, body: bytes) -> CallFailed:
        """Explain an HTTP status with which the server refused a request."""
        said = f"HTTP {status}{self._error_text(body)}"
        if status in (401, 403):
            advice = f"Check {KEY_VARIABLE} and {SECRET_VARIABLE}, and this machine's clock."
            return CallFailed(f"LiveKit refused the key ({said}). {advice}", "authenticate")
        if status in (402, 429):
            advice = "Place fewer calls at once, or check the project's plan."
            return CallFailed(f"LiveKit's rate limit or quota was reached ({said}). {advice}", "answer")
        if status in (404, 405) or status < 400:
            advice = "Check the address, which should be the one that the agent's worker uses."
            return CallFailed(f"{redact_url(url)} is not a LiveKit server ({said}). {advice}", "connect")
        return CallFailed(f"LiveKit refused the call ({said}). The server's log may say why.", "answer")

    def _attributes(self) -> dict[str, str]:
        """Return the usual attributes, with the agent's settings and then the golden's laid over them."""
        target = self._target
        usual = {name: value for name, value in self._sip_attributes().items() if value}
        number = {"sip.phoneNumber": target.caller_id} if target.caller_id else {}
        return usual | self._settings.attributes | target.parameters | number

    def _sip_attributes(self) -> dict[str, str | None]:
        """Return the attributes that LiveKit's SIP service gives to an inbound caller."""
        settings, call_id = self._target.settings, self._target.call_id
        return {
            CALL_ID_KEY: call_id,
            "sip.callID": call_id,
            "sip.callStatus": "active",
            "sip.ruleID": "linesim",
            "sip.phoneNumber": settings.caller_id,
            "sip.trunkPhoneNumber": settings.called_number,
        }

    async def _call(self, method: str, request: Message) -> HttpReply:
        url = f"{self.address.http_url}/twirp/livekit.RoomService/{method}"
        headers = self._headers(video={"roomCreate": True}) | {"Content-Type": "application/protobuf"}
        return await web.request(
            self._target, "POST", url, headers=headers, content=request.SerializeToString()
        )

    def _headers(self, **claims: Any) -> dict[str, str]:
        issued = int(time.time())
        times = {"nbf": issued - _CLOCK_SKEW_S, "exp": issued + _TOKEN_LIFETIME_S}
        self._tokens.append(_sign({"iss": self._key} | times | claims, self._secret))
        own = {
            name: value
            for name, value in self._target.settings.headers.items()
            if name.lower() != "authorization"
        }
        return own | {"Authorization": f"Bearer {self._tokens[-1]}"}

    def _error_text(self, body: bytes) -> str:
        """Return the message of a Twirp error or a plain one, and nothing of a web page."""
        text = dig(load_json(body), "msg")
        text = text if isinstance(text, str) else body.decode(errors="replace").strip()
        if not text or text.startswith("<"):
            return ""
        return f": {self.redact(text)[:_MAX_ERROR_LENGTH]}"


def _sign(claims: dict[str, Any], secret: str) -> str:
    """Return a JWT that is signed with HS256. PyJWT would print a warning for the short secret of a dev server."""
    signed = b".".join(
        _encode(json.dumps(part).encode()) for part in ({"alg": "HS256", "typ": "JWT"}, claims)
    )
    return (signed + b"." + _encode(hmac.digest(secret.encode(errors="replace"), signed, "sha256"))).decode()


def _encode(data: bytes) -> bytes:
    return base64.urlsafe_b64encode(data).rstrip(b"=")

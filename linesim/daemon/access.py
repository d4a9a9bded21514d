"""Checks the host, origin, token and size of every request, including WebSockets, before it reaches a route."""

import asyncio
import hmac
import ipaddress
import re
import secrets
from collections.abc import Collection
from dataclasses import dataclass

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from linesim.daemon.responses import TOKEN_VARIABLE
from linesim.errors import LinesimError
from linesim.httpclient import is_loopback

MAX_BODY_BYTES = 64 << 10
_BODY_TIMEOUT_S = 10
_MIN_TOKEN_LENGTH = 16
_AUTHORITY = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9._-]+))(?::[0-9]{1,5})?")
_SET_A_TOKEN = f"Set {TOKEN_VARIABLE} to a long random text, such as `openssl rand -hex 24` prints."
_WHERE_GENERATED = "It generated one, in the file that its log names, which only its own user can read."


@dataclass(frozen=True)
class AccessPolicy:
    """The token and the host names that the daemon accepts."""

    token: str
    names: Collection[str] = ()
    generated: bool = False
    """Whether the daemon made the token itself, which it does only on loopback."""

    @classmethod
    def of(cls, host: str, names: Collection[str], token: str | None) -> "AccessPolicy":
        """Return the policy for a daemon that listens on `host`. Without a token, generate one for this start."""
        token = (token or "").strip() or None
        if token is None and not is_loopback(host):
            raise LinesimError(
                f'On "{host}" the daemon serves other machines, so it needs a token that they know. {_SET_A_TOKEN}'
            )
        if token is None and names:
            raise LinesimError(f"--allow-host lets other machines in, so it needs a token. {_SET_A_TOKEN}")
        if token and not (len(token) >= _MIN_TOKEN_LENGTH and token.isascii() and token.isprintable()):
            raise LinesimError(f"A token needs at least {_MIN_TOKEN_LENGTH} ASCII characters. {_SET_A_TOKEN}")
        known = {name.lower() for name in (host, *names)}
        return cls(token or secrets.token_hex(24), known, generated=token is None)

    def refusal(self, path: str, headers: Headers) -> tuple[int, str] | None:
        """Return the status and the message that refuse the request, or None to accept it."""
        host = headers.get("host", "").lower()
        if not self._accepts_host(host):
            return 403, "The daemon does not accept that host name. Start it with --allow-host NAME."
        origin = headers.get("origin")
        foreign = origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}")
        if foreign or headers.get("sec-fetch-site") in ("cross-site", "same-site"):
            return 403, "The daemon takes no requests from other sites' pages."
        if path != "/health" and not self._accepts_token(headers.get("authorization", "")):
            where = f" {_WHERE_GENERATED}" if self.generated else ""
            fix = f"Set {TOKEN_VARIABLE}, or send it as a Bearer token."
            return 401, f"The daemon needs its token.{where} {fix}"
        return None

    def _accepts_host(self, authority: str) -> bool:
        """Stop DNS rebinding: a page can point its own name at 127.0.0.1, but a browser still sends that name."""
        if not (parts := _AUTHORITY.fullmatch(authority)):
            return False
        name = parts[1] or parts[2]
        return is_loopback(name) or name in self.names or (not self.generated and _is_address(name))

    def _accepts_token(self, authorization: str) -> bool:
        scheme, _, given = authorization.partition(" ")
        return hmac.compare_digest(given.strip().encode(), self.token.encode()) and scheme.lower() == "bearer"


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True


class AccessMiddleware:
    """Applies the access policy, and limits the size of a body and the time that it takes to arrive."""

    def __init__(self, app: ASGIApp, access: AccessPolicy) -> None:
        self._app, self._access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._access.refusal(scope["path"], Headers(scope=scope))
        if refusal is None and scope["type"] == "http":
            try:
                receive = await asyncio.wait_for(_buffer_body(receive), _BODY_TIMEOUT_S)
            except OverflowError:
                refusal = 413, f"The request's body is over the limit of {MAX_BODY_BYTES >> 10} kB."
            except TimeoutError:
                refusal = 408, f"The request's body did not come within {_BODY_TIMEOUT_S} s."
        if refusal is None:
            await self._app(scope, receive, send)
        else:
            challenge = {"WWW-Authenticate": "Bearer"} if refusal[0] == 401 else None
            await JSONResponse({"detail": refusal[1]}, refusal[0], challenge)(scope, receive, send)


async def _buffer_body(receive: Receive) -> Receive:
    """Read the body, counting its bytes because Content-Length may be absent. Return a `receive` that replays it."""
    body, more = bytearray(), True
    while more:
        message = await receive()
        body += message.get("body", b"")
        if len(body) > MAX_BODY_BYTES:
            raise OverflowError
        more = message.get("more_body", False)
    waiting: list[Message] = [message | {"body": bytes(body)}]  # type: ignore[operator]

    async def replay() -> Message:
        return waiting.pop() if waiting else await receive()

    return replay

"""Who may speak to the daemon, and how much. It stands before every route, WebSockets too."""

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
from linesim.transports.web import is_loopback

MAX_BODY_BYTES = 64 << 10
_BODY_TIMEOUT_S = 10
_SHORTEST_TOKEN = 16
_AUTHORITY = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9._-]+))(?::[0-9]{1,5})?")
_MAKE_ONE = f"Set {TOKEN_VARIABLE} to a long random text, such as `openssl rand -hex 24` prints."
_WHERE_GENERATED = "It generated one, in the file that its log names, which only its own user can read."


@dataclass(frozen=True)
class AccessPolicy:
    token: str
    names: Collection[str] = ()
    """That the daemon goes by, beside localhost."""
    generated: bool = False
    """Whether the daemon made the token itself, which it does only on loopback."""

    @classmethod
    def of(cls, host: str, names: Collection[str], token: str | None) -> "AccessPolicy":
        """For a daemon that is to listen on `host`. Without a token, it generates one for this start."""
        token = (token or "").strip() or None
        if token is None and not is_loopback(host):
            raise LinesimError(
                f'On "{host}" the daemon serves other machines, so it needs a token that they know. {_MAKE_ONE}'
            )
        if token is None and names:
            raise LinesimError(f"--allow-host lets other machines in, so it needs a token. {_MAKE_ONE}")
        if token and not (len(token) >= _SHORTEST_TOKEN and token.isascii() and token.isprintable()):
            raise LinesimError(f"A token has {_SHORTEST_TOKEN} ASCII characters at least. {_MAKE_ONE}")
        known = {name.lower() for name in (host, *names)}
        return cls(token or secrets.token_hex(24), known, generated=token is None)

    def refusal(self, path: str, headers: Headers) -> tuple[int, str] | None:
        host = headers.get("host", "").lower()
        if not self._is_ours(host):
            return 403, "The daemon does not go by that host name. Start it with --allow-host NAME."
        origin = headers.get("origin")
        foreign = origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}")
        if foreign or headers.get("sec-fetch-site") in ("cross-site", "same-site"):
            return 403, "The daemon takes no requests from other sites' pages."
        if path != "/health" and not self._admits(headers.get("authorization", "")):
            where = f" {_WHERE_GENERATED}" if self.generated else ""
            return (
                401,
                f"The daemon wants its token.{where} Set {TOKEN_VARIABLE}, or send it as a Bearer token.",
            )
        return None

    def _is_ours(self, authority: str) -> bool:
        """A page can point its own name at 127.0.0.1, but cannot make a browser send another name."""
        if not (parts := _AUTHORITY.fullmatch(authority)):
            return False
        name = parts[1] or parts[2]
        return is_loopback(name) or name in self.names or (not self.generated and _is_address(name))

    def _admits(self, authorization: str) -> bool:
        scheme, _, given = authorization.partition(" ")
        return hmac.compare_digest(given.strip().encode(), self.token.encode()) and scheme.lower() == "bearer"


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True


class AccessMiddleware:
    def __init__(self, app: ASGIApp, access: AccessPolicy) -> None:
        self._app, self._access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._access.refusal(scope["path"], Headers(scope=scope))
        if refusal is None and scope["type"] == "http":
            try:
                receive = await asyncio.wait_for(_with_body_read(receive), _BODY_TIMEOUT_S)
            except OverflowError:
                refusal = 413, f"A request holds {MAX_BODY_BYTES >> 10} kB at most."
            except TimeoutError:
                refusal = 408, f"The request's body did not come within {_BODY_TIMEOUT_S} s."
        if refusal is None:
            await self._app(scope, receive, send)
        else:
            challenge = {"WWW-Authenticate": "Bearer"} if refusal[0] == 401 else None
            await JSONResponse({"detail": refusal[1]}, refusal[0], challenge)(scope, receive, send)


async def _with_body_read(receive: Receive) -> Receive:
    """Counts the bytes as they come, since Content-Length may be absent."""
    body, more = bytearray(), True
    while more:
        message = await receive()
        body += message.get("body", b"")
        if len(body) > MAX_BODY_BYTES:
            raise OverflowError
        more = message.get("more_body", False)
    waiting: list[Message] = [message | {"body": bytes(body)}]  # type: ignore[operator]

    async def again() -> Message:
        return waiting.pop() if waiting else await receive()

    return again

"""A Python client for the daemon's API. Every failure raises `LinesimError`."""

import contextlib
import json
from collections.abc import AsyncGenerator, Mapping
from typing import Any, Self
from urllib.parse import quote, urlsplit

import httpx
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosedError, InvalidStatus, WebSocketException

from linesim.daemon.responses import TOKEN_VARIABLE, RunInfo, ScheduleInfo
from linesim.daemon.tokens import configured_token, generated_token
from linesim.errors import LinesimError
from linesim.httpclient import is_loopback, redact_url
from linesim.record.call import CallRecord
from linesim.record.events import Event

_TIMEOUT_S = 60
_MAX_MESSAGE_BYTES = 16 << 20


class _Connect(connect):
    def process_redirect(self, exc: Exception) -> Exception:
        """Refuse every redirect, because the token is for one address only."""
        return exc


class Client:
    """A client for one daemon. Use it with `async with`, or call `aclose`.

    Without a `token`, it sends the one that this user's daemon at `url` generated, or else LINESIM_TOKEN.
    """

    def __init__(self, url: str, token: str | None = None) -> None:
        self.url = checked_url(url)
        self._given_headers = _authorization(token)
        self._local = is_loopback(urlsplit(self.url).hostname or "")
        self._http = httpx.AsyncClient(timeout=_TIMEOUT_S, trust_env=not self._local)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        await self._http.aclose()

    async def submit(self, order: Mapping[str, Any]) -> RunInfo:
        return RunInfo(**await self._json("POST", "runs", json=order))

    async def runs(self, limit: int = 100) -> list[RunInfo]:
        """Return the runs, the newest first."""
        return [RunInfo(**run) for run in await self._json("GET", "runs", params={"limit": limit})]

    async def run(self, run_id: str) -> RunInfo:
        return RunInfo(**await self._json("GET", "runs", run_id))

    async def record(self, run_id: str) -> bytes:
        """Return the run's run.json."""
        return (await self._request("GET", "runs", run_id, "run.json")).content

    async def calls(self, run_id: str) -> list[dict[str, Any]]:
        """Return the facts of each call's `judged` event, with its id as `call`."""
        return list(await self._json("GET", "runs", run_id, "calls"))

    async def call(self, run_id: str, call_id: str) -> CallRecord:
        return CallRecord.model_validate(await self._json("GET", "runs", run_id, "calls", call_id))

    async def call_events(self, run_id: str, call_id: str) -> list[Event]:
        return list(map(Event.from_line, await self._json("GET", "runs", run_id, "calls", call_id, "events")))

    async def cancel(self, run_id: str) -> None:
        await self._request("POST", "runs", run_id, "cancel")

    async def hang_up(self, run_id: str, call_id: str) -> None:
        await self._request("POST", "runs", run_id, "calls", call_id, "hang-up")

    async def rerun(self, run_id: str, call_id: str) -> RunInfo:
        """Queue a new run of that one call, on the same line and with the same seed."""
        return RunInfo(**await self._json("POST", "runs", run_id, "calls", call_id, "rerun"))

    async def schedules(self) -> list[ScheduleInfo]:
        return [ScheduleInfo(**each) for each in await self._json("GET", "schedules")]

    async def events(self, run_id: str, *, past_calls: bool = False) -> AsyncGenerator[Event, None]:
        """Yield the run's events until it ends. Without `past_calls`, finished calls give only their first and last."""
        path = _path("runs", run_id, "events") + ("?past_calls=true" if past_calls else "")
        async with contextlib.aclosing(self._messages(path)) as messages:
            async for message in messages:
                yield Event.from_line(json.loads(message))

    async def audio(self, run_id: str, call_id: str) -> AsyncGenerator[int | bytes, None]:
        """Yield the sample rate, then 16-bit stereo with the caller on the left. A live call starts from now."""
        path = _path("runs", run_id, "calls", call_id, "audio")
        async with contextlib.aclosing(self._messages(path)) as messages:
            async for message in messages:
                yield message if isinstance(message, bytes) else int(json.loads(message)["rate"])

    def _destination(self) -> tuple[str, dict[str, str]]:
        """Return the base URL and the headers for one request. A daemon that restarts has a new token.

        "localhost" is replaced by the daemon's own address, since another program may have the other one.
        """
        if self._given_headers:
            return self.url, self._given_headers
        parts = urlsplit(self.url)
        if self._local:
            port = parts.port or (443 if parts.scheme == "https" else 80)
            for address in ("127.0.0.1", "::1") if parts.hostname == "localhost" else (str(parts.hostname),):
                if token := generated_token(address, port):
                    host = f"[{address}]" if ":" in address else address
                    return parts._replace(netloc=f"{host}:{port}").geturl(), _authorization(token)
        return self.url, _authorization(configured_token())

    async def _json(self, method: str, *parts: str, **options: Any) -> Any:
        try:
            return (await self._request(method, *parts, **options)).json()
        except ValueError:
            raise self._refusal(200, b"") from None

    async def _request(self, method: str, *parts: str, **options: Any) -> httpx.Response:
        base, headers = self._destination()
        try:
            response = await self._http.request(method, base + _path(*parts), headers=headers, **options)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise self._unreachable(error) from None
        if not response.is_success:
            raise self._refusal(response.status_code, response.content)
        return response

    async def _messages(self, path: str) -> AsyncGenerator[str | bytes, None]:
        base, headers = self._destination()
        try:
            async with _Connect(
                "ws" + base.removeprefix("http") + path,
                additional_headers=headers,
                proxy=None if self._local else True,
                max_size=_MAX_MESSAGE_BYTES,
                open_timeout=_TIMEOUT_S,
                ping_timeout=None,  # The pong would wait behind the messages not yet read.
                close_timeout=1,
            ) as socket:
                async for message in socket:
                    yield message
        except InvalidStatus as error:
            raise self._refusal(error.response.status_code, bytes(error.response.body or b"")) from None
        except ConnectionClosedError as error:
            why = f" ({error.rcvd.reason})" if error.rcvd and error.rcvd.reason else ""
            raise LinesimError(
                f"The connection to the daemon at {redact_url(self.url)} was lost{why}."
            ) from None
        except (OSError, WebSocketException) as error:
            raise self._unreachable(error) from None

    def _unreachable(self, error: Exception) -> LinesimError:
        cause = str(error) or type(error).__name__
        return LinesimError(
            f"No daemon answers at {redact_url(self.url)} ({cause}). Is `linesim serve` running?"
        )

    def _refusal(self, status: int, body: bytes) -> LinesimError:
        with contextlib.suppress(ValueError, LookupError, TypeError):
            return LinesimError(str(json.loads(body)["detail"])[:2000])
        return LinesimError(
            f"{redact_url(self.url)} answered HTTP {status}, and not as a linesim daemon does."
        )


def _path(*parts: str) -> str:
    return "".join(f"/{quote(part, safe='')}" for part in parts)


def _authorization(token: str | None) -> dict[str, str]:
    token = (token or "").strip()
    if not (token.isascii() and token.isprintable()):
        raise LinesimError(f"{TOKEN_VARIABLE} may hold only printable ASCII.")
    return {"Authorization": f"Bearer {token}"} if token else {}


def checked_url(url: str) -> str:
    whole = (url if "://" in url else f"http://{url}").rstrip("/")
    with contextlib.suppress(ValueError):
        parts = urlsplit(whole)
        plain = not (parts.username or parts.query or parts.fragment)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and plain:
            return parts.geturl()
    raise LinesimError(
        f"--daemon takes a URL such as http://127.0.0.1:8750. A token goes in {TOKEN_VARIABLE}, not in the URL."
    )

"""HTTP and TLS for transports. Slow work stays off the media clock, and a failure becomes a `CallFailed`."""

import asyncio
import contextlib
import errno
import socket
import ssl
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import anyio
import httpx

from linesim.errors import LinesimError
from linesim.httpclient import REQUEST_ERRORS, HttpReply, create_client, fetch, redact_url
from linesim.transports.connection import CallFailed, DialCause, DialStage, Target

_MAX_BODY_BYTES = 1 << 20
_OUT_OF_FILES = (errno.EMFILE, errno.ENFILE)


class ConnectionProblem(NamedTuple):
    """The reason why a connection failed, and the advice that follows it in a message."""

    problem: str
    advice: str = ""
    stage: DialStage = "connect"
    cause: DialCause = "remote"


async def request(target: Target, method: str, url: str, **options: Any) -> HttpReply:
    """Send a request with httpx's options, following no redirect. Raise `CallFailed` if no whole reply comes."""
    try:
        async with create_client(url, verify=await ssl_context(target)) as client:
            reply = await fetch(client, method, url, _MAX_BODY_BYTES, target.answer_timeout_s, **options)
    except REQUEST_ERRORS as error:
        raise connection_failure(url, error) from None
    if len(reply.body) > _MAX_BODY_BYTES:
        raise CallFailed(f"{redact_url(url)} answered with over {_MAX_BODY_BYTES >> 20} MB.", "answer")
    return reply


async def ssl_context(target: Target) -> ssl.SSLContext:
    """Return a context that trusts `ca_file`, or else the system's certificates. They load slowly, in a thread."""
    name = target.settings.ca_file
    path = None if name is None else target.folder / Path(name).expanduser()
    try:
        return await asyncio.get_running_loop().run_in_executor(None, _load_context, path)
    except OSError as error:
        reason = f"ca_file {path} cannot be read as PEM certificates ({error})."
        raise CallFailed(reason, "connect", "local") from None


async def warm_up() -> None:
    """Make httpx finish its imports now. On first use they would stall the calls that are already running."""
    async with httpx.AsyncClient(verify=False, trust_env=False):  # This client sends nothing.
        await anyio.sleep(0)  # This loads the asyncio backend, which httpx connects through.


def connection_failure(url: str, error: BaseException) -> CallFailed:
    problem, advice, stage, cause = explain_failure(url, error)
    return CallFailed(f"{problem}. {advice}".rstrip(), stage, cause)


def explain_failure(url: str, error: BaseException) -> ConnectionProblem:
    """Explain a failure to connect by the first cause in the error's chain that is understood."""
    where = redact_url(url)
    for cause in _error_chain(error):
        if isinstance(cause, socket.gaierror):
            advice = "Check its spelling, and DNS."
            return ConnectionProblem(f"the host of {where} is not known", advice, "resolve")
        if isinstance(cause, ssl.SSLCertVerificationError):
            problem = f"the certificate of {where} is not trusted ({cause.verify_message})"
            return ConnectionProblem(problem, "If it comes from your own authority, name that in ca_file.")
        if isinstance(cause, ssl.SSLError) and not isinstance(cause, ssl.SSLWantReadError):
            return ConnectionProblem(f"TLS with {where} failed ({cause.reason})", "Does that port speak TLS?")
        if isinstance(cause, TimeoutError | httpx.TimeoutException):
            return ConnectionProblem(f"{where} did not answer in time", "Is a firewall in the way?")
        if isinstance(cause, OSError) and cause.errno == errno.ECONNREFUSED:
            advice = "Check the address, and that its server is running."
            return ConnectionProblem(f"nothing listens at {where}", advice)
        if isinstance(cause, OSError) and cause.errno in _OUT_OF_FILES:
            advice = "Place fewer calls at once, or raise the limit on open files."
            return ConnectionProblem(f"linesim could not open a socket to {where}", advice, cause="local")
    return ConnectionProblem(f"the connection to {where} failed ({type(error).__name__})")


def status_failure(url: str, status: int) -> CallFailed:
    answered = f"{redact_url(url)} answered HTTP {status}"
    if status in (401, 403, 407):
        advice = "Check the agent's headers and tokens."
        return CallFailed(f"{answered}: it wants other credentials. {advice}", "authenticate")
    if status in (404, 405):
        return CallFailed(f"{answered}: no agent is at that path. Check the address.", "answer")
    if status in (429, 503):
        return CallFailed(f"{answered}: the agent is busy. Try again later.", "answer")
    if 300 <= status < 400:
        return CallFailed(f"{answered}, a redirect. Give the address that it leads to.", "answer")
    return CallFailed(f"{answered}. Its own log may say why.", "answer")


@contextlib.contextmanager
def explain_listen_errors(failure: str, port: int) -> Iterator[None]:
    """Turn a failure to listen on `port` inside the block into a `LinesimError` that begins with `failure`."""
    if not 0 <= port <= 65535:
        raise LinesimError(f"{failure}: a port is a number up to 65535.")
    try:
        yield
    except (OSError, UnicodeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            reason = "it is in use. Stop what uses it, or choose another port."
        else:
            reason = f"{getattr(error, 'strerror', None) or error}. Check the host and the port."
        raise LinesimError(f"{failure}: {reason}") from None


@lru_cache(maxsize=16)
def _load_context(ca_file: Path | None) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=ca_file)
    if ca_file is not None:
        # Python 3.13 sets this flag, which refuses an authority with no key usage, as `openssl req -x509` makes.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context


def _error_chain(error: BaseException) -> list[BaseException]:
    found = [error]
    for each in found:
        inner = [each.__cause__ or each.__context__, *getattr(each, "exceptions", ())]
        found += [cause for cause in inner if cause is not None and cause not in found]
    return found

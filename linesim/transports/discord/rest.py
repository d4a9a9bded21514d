"""The two requests that a bot makes of Discord's HTTP API."""

import asyncio
from typing import Any

from linesim.httpclient import RetryPolicy, redact_url
from linesim.transports import web
from linesim.transports.agent_log.parse import dig, load_json
from linesim.transports.connection import CallFailed
from linesim.transports.discord.context import CallContext
from linesim.transports.discord.settings import URL_VARIABLE, Token

_USER_AGENT = "DiscordBot (linesim, 1)"  # Discord refuses a bot whose user agent has another form.
_RATE_LIMIT_RETRIES = RetryPolicy((1, 1), statuses=(429,), obeys_retry_after=True)
_SPARE_LOGINS = 10
_MAX_QUOTED_LENGTH = 200


class RestClient:
    """Makes requests as one bot. Each method raises `CallFailed` if its request is refused."""

    def __init__(self, context: CallContext, api_url: str, token: Token) -> None:
        self._context, self._api_url, self._token = context, api_url, token

    async def gateway_url(self) -> str:
        advice = f"Check {URL_VARIABLE}, if it is set."
        reply = await self._request("GET", "/gateway/bot", "give the gateway's address", advice)
        url, remaining = dig(reply, "url"), dig(reply, "session_start_limit", "remaining")
        if not isinstance(url, str) or not url.startswith(("wss://", "ws://")):
            raise CallFailed(
                f"{redact_url(self._api_url)} did not answer as Discord does. {advice}", "connect"
            )
        if isinstance(remaining, int) and remaining <= _SPARE_LOGINS:
            raise CallFailed(
                f"the bot in {self._token.source} has almost spent its daily quota of logins, and Discord resets "
                "the token of a bot that exceeds it. Each call takes one login. Try again tomorrow.",
                "answer",
            )
        return url

    async def post_message(self, channel_id: int, text: str, may_mention: list[int]) -> None:
        """Post a message that notifies nobody but the users in `may_mention`, whatever its text is."""
        message = {"content": text, "allowed_mentions": {"parse": [], "users": list(map(str, may_mention))}}
        advice = "The bot needs the permissions View Channel and Send Messages there."
        await self._request(
            "POST", f"/channels/{channel_id}/messages", "post the summons", advice, json=message
        )

    async def _request(self, method: str, path: str, purpose: str, advice: str, **options: Any) -> Any:
        context, url = self._context, self._api_url + path
        headers = {"Authorization": f"Bot {self._token.value}", "User-Agent": _USER_AGENT}
        try:
            async with asyncio.timeout_at(context.deadline):
                reply = await web.request(
                    context.target, method, url, retry=_RATE_LIMIT_RETRIES, headers=headers, **options
                )
        except TimeoutError:
            reason = f"Discord did not {purpose} in time. It may be unreachable, or limiting the bot's rate."
            raise CallFailed(reason, "connect") from None
        if context.target.trace:
            context.inbound.trace("sent", f"{method} {redact_url(url)} (answered HTTP {reply.status})")
        body = load_json(reply.body)
        if reply.is_success:
            return body
        said = f"HTTP {reply.status}"
        if isinstance(message := dig(body, "message"), str):
            message = message.removeprefix(f"{reply.status}: ")
            said += f": {context.redactor.text(message[: 4 * _MAX_QUOTED_LENGTH])[:_MAX_QUOTED_LENGTH]}"
        if reply.status == 401:
            reason = f"Discord refused the token ({said}). Check that {self._token.source} is a bot's token."
            raise CallFailed(reason, "authenticate")
        if reply.status == 429:
            raise CallFailed(f"Discord's rate limit was reached ({said}). Try again later.", "answer")
        raise CallFailed(f"Discord did not {purpose} ({said}). {advice}", "answer")

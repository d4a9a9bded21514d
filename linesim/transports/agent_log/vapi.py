"""Reads logs from Vapi, through GET /call, /call/{id} and /assistant/{id}."""

import time
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from linesim.record.log import AgentLog
from linesim.transports.agent_log import hosted
from linesim.transports.agent_log.hosted import PlatformApi, PlatformCall, as_list, ms_to_seconds
from linesim.transports.agent_log.parse import dig, dig_dict
from linesim.transports.agent_log.sources import LogProvider, LogUnreadable

_PAGE_SIZE = 25  # Each call comes with its whole transcript.

_SETTLED_S = 30
_SPEAKERS = {"user": "heard", "bot": "said", "assistant": "said"}


class Vapi:
    """Lists Vapi's calls, and converts its record of one into a log."""

    name, url = "Vapi", "https://api.vapi.ai"

    async def calls(self, api: PlatformApi, earliest: float, latest: float) -> list[PlatformCall]:
        """List the calls, newest first. The API has no cursor, so each page starts at the previous one's oldest."""
        found: dict[str, PlatformCall] = {}
        for _ in range(hosted.MAX_PAGES):
            query = {"limit": _PAGE_SIZE, "createdAtGe": _iso(earliest), "createdAtLe": _iso(latest)}
            page = await api.request("GET", "call", params=query)
            if not isinstance(page, list) or not all(isinstance(dig(call, "id"), str) for call in page):
                raise api.malformed_error()
            found |= {call["id"]: _platform_call(call) for call in page}
            if len(page) < _PAGE_SIZE:
                return list(found.values())
            oldest = min(_unix(call.get("createdAt")) or latest for call in page)
            if oldest >= latest:
                break
            latest = oldest
        raise api.too_many_calls_error()

    async def log(self, api: PlatformApi, id: str) -> AgentLog:
        call = await api.request("GET", "call", id)
        messages = dig(call, "artifact", "messages") or dig(call, "messages")
        if dig(call, "status") != "ended":
            raise LogUnreadable("Vapi does not yet show the call as ended")
        if not as_list(messages):
            raise LogUnreadable("Vapi has no transcript of the call. Does the assistant keep one?")
        events = [event for message in messages for event in _events(message)]
        if not _is_analysed(call, await _assistant(api, call)):
            return hosted.unanalysed_log(self.name, events)
        return hosted.complete_log(events, _outcome(call), call.get("endedReason"))


PROVIDER = LogProvider(lambda options: hosted.HostedLog(Vapi(), options), real_calls_only=True)


def _platform_call(call: dict[str, Any]) -> PlatformCall:
    variables = [dig(call, holder, "variableValues") for holder in ("assistantOverrides", "artifact")]
    sip = [dig(call, holder, "sip", "headers") for holder in ("transport", "phoneCallProviderDetails")]
    customer = dig(call, "customer", "number") or dig(call, "customer", "sipUri")
    own = dig(call, "phoneNumber", "number") or dig(variables[1], "phoneNumber", "number")
    numbers = (own, customer) if call.get("type") == "outboundPhoneCall" else (customer, own)
    ids = [call.get("phoneCallProviderId"), dig(call, "transport", "callSid")]
    return PlatformCall(
        call["id"], _unix(call.get("createdAt")), _unix(call.get("endedAt")), *numbers, variables + sip, ids
    )


def _events(message: Any) -> Iterator[dict[str, Any]]:
    at = ms_to_seconds(dig(message, "time"))
    if kind := _SPEAKERS.get(str(dig(message, "role"))):
        yield {"type": kind, "text": dig(message, "message"), "at": at}
    for tool in as_list(dig(message, "toolCalls")):
        name, args = dig(tool, "function", "name"), dig(tool, "function", "arguments")
        event = {"type": "tool", "name": name, "args": args or {}, "at": at}
        yield event | {"id": own_id} if isinstance(own_id := dig(tool, "id"), str) else event


async def _assistant(api: PlatformApi, call: dict[str, Any]) -> Any:
    """Return the call's assistant, or None for a squad or a workflow, which have no single plan."""
    if any(call.get(key) for key in ("squad", "squadId", "workflow", "workflowId")):
        return None
    if not call.get("assistant") and isinstance(call.get("assistantId"), str):
        return await api.request("GET", "assistant", call["assistantId"])
    return call.get("assistant")


def _is_analysed(call: dict[str, Any], assistant: Any) -> bool:
    """Return whether the analysis is done. No field says so, but the assistant's plans name the results to come."""
    if not isinstance(assistant, dict):
        updated = _unix(call.get("updatedAt"))
        begun = call.get("analysis") or dig(call, "artifact", "structuredOutputs")
        return bool(begun) and updated is not None and time.time() - updated >= _SETTLED_S

    def planned(*path: str) -> Any:
        override = dig(call, "assistantOverrides", *path)
        return dig(assistant, *path) if override is None else override

    wants_data = planned("analysisPlan", "structuredDataPlan", "enabled")
    wanted = sum(
        len(as_list(planned("artifactPlan", key))) for key in ("structuredOutputIds", "structuredOutputs")
    )
    artifact = call.get("artifact")
    done = dig_dict(artifact, "structuredOutputs") | dig_dict(artifact, "skippedStructuredOutputs")
    return len(done) >= wanted and not (wants_data and dig(call, "analysis", "structuredData") is None)


def _outcome(call: dict[str, Any]) -> dict[str, Any]:
    outputs = dig_dict(call, "artifact", "structuredOutputs")
    named = {str(dig(output, "name") or id): dig(output, "result") for id, output in outputs.items()}
    return dig_dict(call, "analysis", "structuredData") | named


def _iso(unix: float) -> str:
    return datetime.fromtimestamp(unix, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _unix(iso: Any) -> float | None:
    try:
        unix = datetime.fromisoformat(iso).timestamp()
    except (TypeError, ValueError, OverflowError):
        return None
    return unix if unix > 0 else None

"""Reads logs from Vapi, through GET /call, /call/{id} and /assistant/{id}."""

import re
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from linesim.record.log import AgentLog
from linesim.transports.agent_log import exports, hosted
from linesim.transports.agent_log.exports import as_list, as_seconds, ms_to_seconds
from linesim.transports.agent_log.hosted import PlatformApi, PlatformCall
from linesim.transports.agent_log.parse import dig, dig_dict
from linesim.transports.agent_log.sources import LogProvider, LogUnreadable

_PAGE_SIZE = 25  # Each call comes with its whole transcript.

_SETTLED_S = 30
_MAX_EXTRACTION_S = 60
_MIN_MESSAGES = 2
_SPEAKERS = {"user": "heard", "bot": "said", "assistant": "said"}
_RESULTS_MISSING = (
    "Vapi's record lacks structured results. Vapi leaves them out after a very short call, when the extraction "
    "times out, and in HIPAA mode"
)

# These are values of `endedReason`. The hundreds of others are errors of Vapi or of a provider.
FORWARDED = "assistant-forwarded-call"
_ASSISTANTS_HANG_UP = re.compile(
    r"assistant-ended-call.*|assistant-said-end-call-phrase|assistant-forwarded-call"
    r"|silence-timed-out|exceeded-max-duration|voicemail|call\.\w+\.hook-executed-\w+"
)
_OTHER_NORMAL_END = re.compile(
    r"customer-.*|.*-completed(-call)?|call\.forwarding\..*|phone-call-provider-closed-websocket"
)


class Vapi:
    """Lists Vapi's calls, and fetches its record of one."""

    name, url, id_name = "Vapi", "https://api.vapi.ai", "vapi_call_id"

    def key_headers(self, key: str) -> dict[str, str]:
        return {"Authorization": f"Bearer {key}"}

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
            oldest = min(unix_time(call.get("createdAt")) or latest for call in page)
            if oldest >= latest:
                break
            latest = oldest
        raise api.too_many_calls_error()

    async def log(self, api: PlatformApi, id: str) -> AgentLog:
        call = await api.request("GET", "call", id)
        if dig(call, "status") != "ended":
            return read_call(call)
        assistant, updated = await _assistant(api, call), unix_time(call.get("updatedAt"))
        is_settled = updated is not None and time.time() - updated >= _settling_s(call, assistant)
        return read_call(call, assistant, is_settled=is_settled)


PROVIDER = LogProvider(lambda options: hosted.open_hosted_log(Vapi(), options), real_calls_only=True)


def read_call(call: Any, assistant: Any = None, *, is_settled: bool = True) -> AgentLog:
    """Return the log of an exported call. Raise `LogUnreadable` if it is still running, or has no transcript.

    No field says that the analysis is done, but the assistant's plans name the results to come. A record that
    `is_settled` gets no more of them.
    """
    if dig(call, "status") != "ended":
        raise LogUnreadable("Vapi does not yet show the call as ended")
    reason, failure = call.get("endedReason"), _failure(call)
    messages = messages_of(call)
    if not messages:
        problem = "Vapi has no transcript of the call. Does the assistant keep one?"
        if failure is None:
            raise LogUnreadable(problem, final=is_settled)
        return exports.log_without_transcript(problem, exports.end_event(reason, failure=failure))
    events = [event for message in messages for event in _events(message)]
    outcome, gap = _outcome(call)
    if isinstance(assistant := assistant or call.get("assistant"), dict):
        lacks_data, lacks_outputs = _lacks_structured_data(call, assistant), _lacks_outputs(call, assistant)
        is_awaited = lacks_outputs or (lacks_data and not _is_too_short(call, assistant, messages))
        gap = gap or (_RESULTS_MISSING if lacks_data or lacks_outputs else None)
    else:
        is_awaited, gap = True, gap or (None if outcome else _RESULTS_MISSING)
    if is_awaited and not is_settled:
        return exports.unanalysed_log("Vapi", events)
    if reason == FORWARDED:
        events.append({"type": "transfer", "to": transfer_address(call.get("destination"))})
    return exports.complete_log(events, outcome, exports.end_event(reason, failure=failure, outcome_gap=gap))


def messages_of(call: dict[str, Any]) -> list[Any]:
    return as_list(dig(call, "artifact", "messages") or call.get("messages"))


def is_assistants_hang_up(ended_reason: str) -> bool:
    """Return whether the assistant ended the call, by itself or through one of its own time limits."""
    return _ASSISTANTS_HANG_UP.fullmatch(ended_reason) is not None


def describe_failure(ended_reason: str, message: Any) -> str:
    return f"Vapi ended the call with {ended_reason}{f' ({message})' if message else ''}"


def transfer_address(destination: Any) -> str | None:
    """Return a destination's number or SIP address. Another assistant of a squad has neither."""
    address = dig(destination, "number") or dig(destination, "sipUri")
    return address if isinstance(address, str) else None


def _failure(call: dict[str, Any]) -> str | None:
    reason = call.get("endedReason")
    if not isinstance(reason, str) or is_assistants_hang_up(reason) or _OTHER_NORMAL_END.fullmatch(reason):
        return None
    return describe_failure(reason, call.get("endedMessage"))


def _platform_call(call: dict[str, Any]) -> PlatformCall:
    variables = [dig(call, holder, "variableValues") for holder in ("assistantOverrides", "artifact")]
    sip = [dig(call, holder, "sip", "headers") for holder in ("transport", "phoneCallProviderDetails")]
    customer = dig(call, "customer", "number") or dig(call, "customer", "sipUri")
    own = dig(call, "phoneNumber", "number") or dig(variables[1], "phoneNumber", "number")
    numbers = (own, customer) if call.get("type") == "outboundPhoneCall" else (customer, own)
    ids = [call.get("phoneCallProviderId"), dig(call, "transport", "callSid")]
    return PlatformCall(
        call["id"],
        unix_time(call.get("createdAt")),
        unix_time(call.get("endedAt")),
        *numbers,
        variables + sip,
        ids,
    )


def _events(message: Any) -> Iterator[dict[str, Any]]:
    at = ms_to_seconds(dig(message, "time"))
    if kind := _SPEAKERS.get(str(dig(message, "role"))):
        yield {"type": kind, "text": dig(message, "message"), "at": at}
    for tool in as_list(dig(message, "toolCalls")):
        name, args = dig(tool, "function", "name"), dig(tool, "function", "arguments")
        yield exports.tool_event(name, args, dig(tool, "id")) | {"at": at}


async def _assistant(api: PlatformApi, call: dict[str, Any]) -> Any:
    """Return the call's assistant, or None for a squad or a workflow, which have no single plan."""
    if any(call.get(key) for key in ("squad", "squadId", "workflow", "workflowId")):
        return None
    if not call.get("assistant") and isinstance(call.get("assistantId"), str):
        return await api.request("GET", "assistant", call["assistantId"])
    return call.get("assistant")


def _planned(call: dict[str, Any], assistant: Any, *path: str) -> Any:
    override = dig(call, "assistantOverrides", *path)
    return dig(assistant, *path) if override is None else override


def _multi_plans(call: dict[str, Any], assistant: Any) -> list[Any]:
    entries = as_list(_planned(call, assistant, "analysisPlan", "structuredDataMultiPlan"))
    return [entry["plan"] for entry in entries if dig(entry, "plan", "enabled")]


def _settling_s(call: dict[str, Any], assistant: Any) -> float:
    """Return how long a record must stay unchanged before no more results can be expected."""
    timeouts_s = [
        _planned(call, assistant, "analysisPlan", "structuredDataPlan", "timeoutSeconds"),
        *(plan.get("timeoutSeconds") for plan in _multi_plans(call, assistant)),
    ]
    return _SETTLED_S + max(min(as_seconds(each) or 0, _MAX_EXTRACTION_S) for each in timeouts_s)


def _lacks_structured_data(call: dict[str, Any], assistant: Any) -> bool:
    is_wanted = _planned(call, assistant, "analysisPlan", "structuredDataPlan", "enabled")
    made = [each for each in as_list(dig(call, "analysis", "structuredDataMulti")) if each]
    lacks_single = bool(is_wanted) and not dig(call, "analysis", "structuredData")
    return lacks_single or len(made) < len(_multi_plans(call, assistant))


def _lacks_outputs(call: dict[str, Any], assistant: Any) -> bool:
    keys, artifact = ("structuredOutputIds", "structuredOutputs"), call.get("artifact")
    wanted = sum(len(as_list(_planned(call, assistant, "artifactPlan", key))) for key in keys)
    return (
        len(dig_dict(artifact, "structuredOutputs") | dig_dict(artifact, "skippedStructuredOutputs")) < wanted
    )


def _is_too_short(call: dict[str, Any], assistant: Any, messages: list[Any]) -> bool:
    """Return whether Vapi skips the analysis plan, because the call has too few messages."""
    threshold = _planned(call, assistant, "analysisPlan", "minMessagesThreshold")
    count = sum(dig(message, "role") != "system" for message in messages)
    return count < (threshold if isinstance(threshold, int | float) else _MIN_MESSAGES)


def _outcome(call: dict[str, Any]) -> tuple[dict[str, Any], str | None]:
    """Return the fields of all results, and why some are left out. A null result is an extraction that failed."""
    outcome, gap = dict(dig_dict(call, "analysis", "structuredData")), None
    disputed = set()
    for entry in as_list(dig(call, "analysis", "structuredDataMulti")):
        for name, value in dig_dict(entry).items():
            if outcome.setdefault(name, value) != value:
                disputed.add(name)
                gap = f'two of Vapi\'s structured results have different values for "{name}"'
    outcome = {name: value for name, value in outcome.items() if name not in disputed}
    for id, output in dig_dict(call, "artifact", "structuredOutputs").items():
        name, result = str(dig(output, "name") or id), dig(output, "result")
        if result is None:
            gap = f'Vapi failed to extract the structured output "{name}"'
        else:
            outcome[name] = result
    return outcome, gap


def _iso(unix: float) -> str:
    return datetime.fromtimestamp(unix, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def unix_time(iso: Any) -> float | None:
    try:
        unix = datetime.fromisoformat(iso).timestamp()
    except (TypeError, ValueError, OverflowError):
        return None
    return unix if unix > 0 else None

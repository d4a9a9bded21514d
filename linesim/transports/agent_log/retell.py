"""Reads logs from Retell, through POST /v3/list-calls and then GET /v2/get-call/{id} for the transcript."""

import re
from collections.abc import Iterator
from typing import Any

from linesim.record.log import AgentLog
from linesim.transports.agent_log import exports, hosted
from linesim.transports.agent_log.exports import as_list, ms_to_seconds
from linesim.transports.agent_log.hosted import PlatformApi, PlatformCall
from linesim.transports.agent_log.parse import dig
from linesim.transports.agent_log.sources import LogProvider, LogUnreadable

_PAGE_SIZE = 100

_SPEAKERS = {"user": "heard", "agent": "said"}
_RESULTS = ("call_summary", "call_successful", "user_sentiment", "custom_analysis_data")
PLACEHOLDER = re.compile(r"\[[A-Za-z][\w ]{1,60}\]")  # Such as [person name 1] and [PII INFO].


class Retell:
    """Lists Retell's calls, and fetches its record of one."""

    name, url, id_name = "Retell", "https://api.retellai.com", "retell_call_id"

    def key_headers(self, key: str) -> dict[str, str]:
        return {"Authorization": f"Bearer {key}"}

    async def calls(self, api: PlatformApi, earliest: float, latest: float) -> list[PlatformCall]:
        between = {"type": "range", "op": "bt", "value": [round(earliest * 1000), round(latest * 1000)]}
        query: dict[str, Any] = {"filter_criteria": {"start_timestamp": between}, "limit": _PAGE_SIZE}
        found: dict[str, PlatformCall] = {}
        for _ in range(hosted.MAX_PAGES):
            page = await api.request("POST", "v3", "list-calls", json=query)
            calls = dig(page, "items")
            if not isinstance(calls, list) or not all(
                isinstance(dig(call, "call_id"), str) for call in calls
            ):
                raise api.malformed_error()
            found |= {call["call_id"]: _platform_call(call) for call in calls}
            if not page.get("has_more"):
                return list(found.values())
            if not isinstance(page.get("pagination_key"), str):
                raise api.malformed_error()
            query["pagination_key"] = page["pagination_key"]
        raise api.too_many_calls_error()

    async def log(self, api: PlatformApi, id: str) -> AgentLog:
        return read_call(await api.request("GET", "v2", "get-call", id))


PROVIDER = LogProvider(lambda options: hosted.open_hosted_log(Retell(), options), real_calls_only=True)


def read_call(call: Any) -> AgentLog:
    """Return the log of an exported call. Raise `LogUnreadable` if it is still running, or has no transcript."""
    events, analysis = _events_and_analysis(call, _transcript_with_tools(call))
    if analysis is None:
        log = exports.unanalysed_log("Retell", events)
    else:
        end = exports.end_event(call.get("disconnection_reason"))
        log = exports.complete_log(events, analysis.get("custom_analysis_data"), end)
    return _with_redactions(log, call, analysis)


def read_export(call: Any, *, was_transferred: bool) -> AgentLog:
    """Return the log of a call in a file. No analysis is still to come, and only the file shows how it ended."""
    transcript, reason = transcript_of(call), call.get("disconnection_reason")
    events, analysis = _events_and_analysis(call, transcript)
    if was_transferred:
        events.append({"type": "transfer", "to": call.get("transfer_destination")})
    end = exports.end_event(
        reason,
        failure=f"Retell ended the call with {reason}" if str(reason).startswith("error") else None,
        outcome_gap="the export has no analysis of the call" if analysis is None else None,
    )
    log = exports.complete_log(events, dig(analysis, "custom_analysis_data"), end)
    log.hides_tools = transcript is not _transcript_with_tools(call)
    return _with_redactions(log, call, analysis)


def transcript_of(call: dict[str, Any]) -> Any:
    """Return the fullest transcript that the call has."""
    with_tools = _transcript_with_tools(call)
    return with_tools or call.get("transcript_object") or with_tools


def _transcript_with_tools(call: Any) -> Any:
    plain = dig(call, "transcript_with_tool_calls")
    return plain or dig(call, "scrubbed_transcript_with_tool_calls") or plain


def _events_and_analysis(call: Any, transcript: Any) -> tuple[list[dict[str, Any]], Any]:
    if dig(call, "call_status") not in ("ended", "error"):
        raise LogUnreadable("Retell does not yet show the call as ended")
    if not isinstance(transcript, list):
        raise LogUnreadable("Retell has no transcript of the call. Does the agent's data storage keep one?")
    started = ms_to_seconds(call.get("start_timestamp"))
    analyses = (call.get("call_analysis"), call.get("scrubbed_call_analysis"))
    events = [event for entry in transcript for event in _events(entry, started)]
    return events, next(filter(_has_results, analyses), None)


def _with_redactions(log: AgentLog, call: dict[str, Any], analysis: Any) -> AgentLog:
    is_plain = _transcript_with_tools(call) is call.get("transcript_with_tool_calls")
    is_scrubbed = not is_plain or analysis not in (None, call.get("call_analysis"))
    return exports.mark_redactions(log, PLACEHOLDER) if is_scrubbed else log


def _has_results(analysis: Any) -> bool:
    return any(dig(analysis, result) not in (None, "", {}) for result in _RESULTS)


def _platform_call(call: dict[str, Any]) -> PlatformCall:
    return PlatformCall(
        call["call_id"],
        ms_to_seconds(call.get("start_timestamp")),
        ms_to_seconds(call.get("end_timestamp")),
        call.get("from_number"),
        call.get("to_number"),
        [call.get("custom_sip_headers"), call.get("retell_llm_dynamic_variables")],
        [dig(call, "telephony_identifier", "twilio_call_sid")],
    )


def _events(entry: Any, started: float | None) -> Iterator[dict[str, Any]]:
    role = str(dig(entry, "role"))
    if role in _SPEAKERS:
        yield {"type": _SPEAKERS[role], "text": dig(entry, "content"), "at": _start_time(entry, started)}
    elif role == "tool_call_invocation":
        yield {"type": "tool", "name": dig(entry, "name"), "args": dig(entry, "arguments") or {}}


def _start_time(entry: Any, started: float | None) -> float | None:
    offset_s = dig(next(iter(as_list(dig(entry, "words"))), None), "start")
    return (
        started + offset_s if started and isinstance(offset_s, int | float) and 0 <= offset_s < 1e6 else None
    )

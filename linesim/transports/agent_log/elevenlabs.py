"""Reads logs from ElevenLabs Agents, through GET /v1/convai/conversations and /v1/convai/conversations/{id}."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from linesim.record.log import AgentLog
from linesim.transports.agent_log import exports, hosted
from linesim.transports.agent_log.exports import as_data, as_list, as_seconds
from linesim.transports.agent_log.hosted import PlatformApi, PlatformCall
from linesim.transports.agent_log.parse import dig, dig_dict
from linesim.transports.agent_log.sources import LogProvider, LogUnreadable

_PATH = ("v1", "convai", "conversations")
_PAGE_SIZE = 100
_MAX_LISTED = 500  # Each one takes a request of its own.

_RUNNING = ("initiated", "in-progress")
_SPEAKERS = {"user": "heard", "agent": "said"}
PLACEHOLDER = re.compile(r"\[[A-Z][A-Z_]{2,60}\]")
_ROUNDING_S = 2  # The call's start and each offset are rounded down, and no event may precede its words.
_MAX_NESTING = 8
_NORMAL_CLOSE_CODES = (1000, 1001, 1005)


class ElevenLabs:
    """Finds and fetches ElevenLabs' record of a call."""

    name, url, id_name = "ElevenLabs", "https://api.elevenlabs.io", "elevenlabs_conversation_id"

    def __init__(self) -> None:
        self._described: dict[str, PlatformCall] = {}

    def key_headers(self, key: str) -> dict[str, str]:
        return {"xi-api-key": key}

    async def calls(self, api: PlatformApi, earliest: float, latest: float) -> list[PlatformCall]:
        query: dict[str, Any] = {
            "call_start_after_unix": math.floor(earliest),
            "call_start_before_unix": math.ceil(latest),
            "page_size": _PAGE_SIZE,
        }
        found: dict[str, Any] = {}
        for _ in range(_MAX_LISTED // _PAGE_SIZE):
            page = await api.request("GET", *_PATH, params=query)
            listed = dig(page, "conversations")
            if not isinstance(listed, list) or not all(
                isinstance(dig(each, "conversation_id"), str) for each in listed
            ):
                raise api.malformed_error()
            found |= {each["conversation_id"]: each for each in listed}
            if not page.get("has_more"):
                return [await self._describe(api, id, summary) for id, summary in found.items()]
            if not isinstance(page.get("next_cursor"), str):
                raise api.malformed_error()
            query["cursor"] = page["next_cursor"]
        raise api.too_many_calls_error()

    async def log(self, api: PlatformApi, id: str) -> AgentLog:
        return read_call(await api.request("GET", *_PATH, id))

    async def _describe(self, api: PlatformApi, id: str, summary: dict[str, Any]) -> PlatformCall:
        """The list has no headers and no carrier's ids, so each call is fetched. Those facts never change."""
        is_running = summary.get("status") in _RUNNING
        if (call := self._described.get(id)) is None:
            conversation = await api.request("GET", *_PATH, id)
            call = _platform_call(id, conversation)
            if dig(conversation, "metadata", "phone_call") or not is_running:
                self._described[id] = call
            if len(self._described) > 4 * _MAX_LISTED:
                del self._described[next(iter(self._described))]
        started, length_s = (
            as_seconds(summary.get(key)) for key in ("start_time_unix_secs", "call_duration_secs")
        )
        ended = None if is_running or started is None or length_s is None else started + length_s
        return replace(call, started=started, ended=ended)


PROVIDER = LogProvider(lambda options: hosted.open_hosted_log(ElevenLabs(), options), real_calls_only=True)


def read_call(conversation: Any) -> AgentLog:
    """Return the log of an exported conversation. Raise `LogUnreadable` if it is still running."""
    status, metadata = dig(conversation, "status"), dig_dict(conversation, "metadata")
    if status not in ("processing", "done", "failed"):
        raise LogUnreadable("ElevenLabs does not yet show the call as ended")
    transcript = as_list(dig(conversation, "transcript"))
    events = list(_events(transcript, as_seconds(metadata.get("start_time_unix_secs"))))
    if status == "processing":
        return exports.mark_redactions(exports.unanalysed_log("ElevenLabs", events), PLACEHOLDER)
    has_analysis = isinstance(dig(conversation, "analysis"), dict)
    end = exports.end_event(
        metadata.get("termination_reason"),
        failure=_failure(status, metadata),
        outcome_gap=None if has_analysis else "ElevenLabs did not analyse the call",
    )
    if not any(event["type"] in _SPEAKERS.values() for event in events):
        problem = "ElevenLabs has no transcript of the call. Do the agent's privacy settings keep one?"
        return exports.log_without_transcript(problem, end)
    numbers = (
        transfer_number(each.get("result") or each.get("result_value")) for each in _results(transcript)
    )
    events += [{"type": "transfer", "to": number} for number in numbers if number]
    collected = dig_dict(conversation, "analysis", "data_collection_results")
    outcome = {str(dig(each, "name") or id): dig(each, "value") for id, each in collected.items()}
    return exports.mark_redactions(exports.complete_log(events, outcome, end), PLACEHOLDER)


def transfer_number(result: Any) -> str | None:
    """Return the number in the result of a `transfer_to_number` that succeeded. The result may be JSON text."""
    match as_data(result):
        case {"result_type": str(kind), "transfer_number": str(number)} if kind.endswith("_success"):
            return number
    return None


def _platform_call(id: str, conversation: Any) -> PlatformCall:
    phone = dig_dict(conversation, "metadata", "phone_call")
    numbers = phone.get("external_number"), phone.get("agent_number")
    from_number, to_number = reversed(numbers) if phone.get("direction") == "outbound" else numbers
    variables = dig(conversation, "conversation_initiation_client_data", "dynamic_variables")
    headers = [phone.get("sip_header_dynamic_variables"), variables]
    return PlatformCall(
        id, None, None, from_number, to_number, headers, [phone.get("call_id"), phone.get("call_sid")]
    )


def _failure(status: str, metadata: dict[str, Any]) -> str | None:
    error = dig_dict(metadata, "error")
    if error.get("code") in _NORMAL_CLOSE_CODES or not (error or status == "failed"):
        return None
    reason = error.get("reason") or metadata.get("termination_reason") or "it gave no reason"
    return f"ElevenLabs ended the call with an error: {reason}"


def _events(transcript: list[Any], started: float | None) -> Iterator[dict[str, Any]]:
    abandoned = {
        _tool_key(each) for each in _results(transcript) if each.get("tool_has_been_called") is False
    }
    listed = {_tool_key(call) for entry in transcript for call in as_list(dig(entry, "tool_calls"))}
    for entry in transcript:
        offset_s = as_seconds(dig(entry, "time_in_call_secs"))
        at = None if started is None or offset_s is None else started + offset_s + _ROUNDING_S
        if (kind := _SPEAKERS.get(str(dig(entry, "role")))) and (text := dig(entry, "message")):
            yield {"type": kind, "text": text, "at": at}
        steps = _workflow_steps(as_list(dig(entry, "tool_results")))
        nested = [
            call for step in steps for call in as_list(dig(step, "requests")) if _tool_key(call) not in listed
        ]
        for call in [*as_list(dig(entry, "tool_calls")), *nested]:
            event = exports.tool_event(
                *(dig(call, key) for key in ("tool_name", "params_as_json", "request_id"))
            )
            # The model asked for the tool, but an interruption kept it from running.
            was_abandoned = dig(call, "tool_has_been_called") is False and _tool_key(call) in abandoned
            yield event | {"at": at, "type": "x-tool-not-run" if was_abandoned else "tool"}


def _tool_key(call: Any) -> tuple[str, str]:
    return str(dig(call, "tool_name")), str(dig(call, "request_id"))


def _results(transcript: list[Any]) -> list[dict[str, Any]]:
    results = [result for entry in transcript for result in as_list(dig(entry, "tool_results"))]
    nested = [result for step in _workflow_steps(results) for result in as_list(dig(step, "results"))]
    return [result for result in (*results, *nested) if isinstance(result, dict)]


def _workflow_steps(results: list[Any], depth: int = _MAX_NESTING) -> Iterator[Any]:
    """Yield the steps that a workflow ran. The calls of its tool nodes stand only there."""
    for result in results if depth else ():
        for step in as_list(dig(result, "result", "steps")):
            yield step
            yield from _workflow_steps(as_list(dig(step, "results")), depth - 1)

"""Compares the tool calls of a log with an expected tool, and with each other to find one that was made twice."""

import contextlib
import json
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence

from rapidfuzz.distance import OSA

from linesim.config.secrets import REDACTED
from linesim.judges.fields import FieldComparison
from linesim.judges.log_clock import moments_note
from linesim.judges.platform_record import REDACTED_BY_PLATFORM, has_redacted_args
from linesim.judges.structure import differences
from linesim.record.call import CallRecord
from linesim.record.log import LogEvent
from linesim.scenarios.expect import ExpectedTool
from linesim.userfiles.patterns import PatternTimeout

_ID_KEYS = ("tool_call_id", "toolCallId", "tool_use_id", "event_id", "id")
_ERROR_KEYS, _SUCCESS_KEYS = ("error", "is_error", "isError"), ("ok", "success", "verified")
_MAX_WARNINGS = 5
_MAX_NAME = 80
_NAMESPACE = re.compile(r".*(?:[./:]|__)")
_LIST_OR_PATTERN = re.compile(r"[,;|&*?^$+{}\[\]，、]")

MAY_BE_ONE_CALL = (
    "the log has events for {} that may be several calls, or one that was delivered again. "
    'Give each tool call an "id" of its own'
)
MAY_BE_OMITTED = (
    "RTVI never reported {}, but it reports nothing of a tool whose report level is `disabled`. "
    "If the bot has no such tool, set rtvi_reports_all_tools = true for the agent"
)


def fits(record: CallRecord, tool: ExpectedTool, call: LogEvent) -> bool:
    return call.name == tool.name and has_args(tool, call, FieldComparison(record.golden.main_language))


def has_args(tool: ExpectedTool, call: LogEvent, by: FieldComparison) -> bool:
    return not (tool.args and differences(tool.args, call.args or {}, by=by))


def plain_name(name: str) -> str:
    """Return the name without its case, quotes and separators, so that `bookTable` is `book_table`."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name).casefold()))


def doubt_about_name(name: str, called: Collection[str], expected: Collection[str]) -> str | None:
    """Return why a name that was not called may be a mistake, since a name that can never match must not hold.

    `expected` has the tools that the golden asks for, which are therefore other tools than this one.
    """
    is_phrase = len(name.split()) > 1 and not any(" " in other for other in called)
    if is_phrase or _LIST_OR_PATTERN.search(name) or not plain_name(name):
        return f'"{name}" is not the name of one tool. List each name in full, as in [book, cancel]'
    for other in called:
        if other not in expected and any(_nearly_same(part, other) for part in (name, *name.split("/"))):
            return (
                f"{name} was not called, but {other} was. Write the name as the agent does, "
                f"or list {other} under `tools` if it is another tool"
            )
    return None


def _nearly_same(one: str, other: str) -> bool:
    """Return whether they differ only in a namespace, or by a letter that is dropped, added or swapped."""
    one_alone, other_alone = (plain_name(_NAMESPACE.sub("", name)) for name in (one, other))
    one, other = plain_name(one), plain_name(other)
    if one == other_alone or other == one_alone:
        return True
    is_replaced = len(one) == len(other) and sorted(one) != sorted(other)  # Compare get_order and set_order.
    return OSA.distance(one, other) == 1 and not is_replaced


def doubt_about_success(call: LogEvent) -> str | None:
    """Return why the call may have failed, if its event or the result in it says so in one of the usual ways."""
    own = call.model_extra or {}
    results = [own.get("result"), own.get("output"), call.data]
    facts = [own, *(each for each in results if isinstance(each, dict))]
    if any(each is False for each in results) or any(
        any(map(each.get, _ERROR_KEYS))
        or any(each.get(key) is False for key in _SUCCESS_KEYS)
        or each.get("status") in ("error", "failed", "failure")
        for each in facts
    ):
        return (
            f"{call.name} was called, but the log shows that it failed. Log the result among its arguments, "
            f"and name the one that counts, as in {{tool: {call.name}, args: {{ok: true}}}}"
        )
    return None


def doubt_about_args(tool: ExpectedTool, call: LogEvent) -> str | None:
    """Return why the call may have had the forbidden arguments although they do not match, if it may."""
    if has_redacted_args(call, tool.args or ()):
        return f"{call.name} was called, but {REDACTED_BY_PLATFORM}"
    if not isinstance(call.args, dict):
        return f'{call.name} was called, and the log has no "args" object to show with which arguments'
    spellings = {plain_name(key): key for key in call.args}
    for key in tool.args or {}:
        if key not in call.args and plain_name(key) in spellings:
            return f'{call.name} was called, and its argument is "{spellings[plain_name(key)]}", not "{key}"'
    return None


def count_calls(record: CallRecord, events: Sequence[LogEvent]) -> tuple[int, int]:
    """Return the fewest and the most tool calls that the events stand for, since one may be delivered twice.

    Events that are equal and have an id are one call. Those that share only an id or a time may be one or several:
    a model can ask for the same call twice in one message, and some number their calls anew in each.
    """
    assert record.log is not None
    # An id that other events have too is the id of something else, such as the phone call.
    contents = defaultdict(set)
    for event in record.log.events:
        contents[_id_of(event)].add((event.type, event.name, _as_text(event.args)))
    fewest, most = set[object](), set[object]()
    for number, event in enumerate(events):
        own_id = _id_of(event) if len(contents[_id_of(event)]) == 1 else None
        whole = _as_text(event.model_dump())
        most.add(whole if own_id else number)
        fewest.add(own_id or (number if event.at is None else whole))
    return len(fewest), len(most)


def with_duplicate_call_warnings(record: CallRecord) -> list[str]:
    """Return the call's warnings, with one for each tool that was called again with the same arguments unasked."""
    duplicates = list(_duplicate_calls(record))
    unasked = [
        _warning(record, calls, count)
        for calls, count in duplicates
        if count > _times_asked(record, calls[0])
    ]
    # The golden may have changed since the call was last judged.
    earlier = {_warning(record, calls, count) for calls, count in duplicates}
    return [*(warning for warning in record.warnings if warning not in earlier), *dict.fromkeys(unasked)]


def _duplicate_calls(record: CallRecord) -> Iterator[tuple[list[LogEvent], int]]:
    """Yield the calls that were made most often, and how often. Arguments that are not shown cannot be compared."""
    groups = defaultdict(list)
    for call in record.log.of("tool") if record.log else ():
        if call.args is not None and REDACTED not in (args := _as_text(call.args)):
            groups[call.name, args].append(call)
    sizes = Counter({key: len(calls) for key, calls in groups.items() if len(calls) > 1})
    for key, _ in sizes.most_common(_MAX_WARNINGS):
        if (count := count_calls(record, groups[key])[0]) > 1:
            yield groups[key], count


def _times_asked(record: CallRecord, call: LogEvent) -> int:
    """Return how many such calls the golden expects, in its steps together or in the whole call."""

    def count(tools: Sequence[ExpectedTool]) -> int:
        with contextlib.suppress(PatternTimeout):  # The `tools` judge reports it.
            return sum(1 if tool.times is None else tool.times for tool in tools if fits(record, tool, call))
        return 0

    expects = [record.golden.expect, *(step.expect for step in record.golden.input)]
    in_call, *in_steps = (max(count(expect.tools), count(expect.tools_in_order)) for expect in expects)
    return max(in_call, sum(in_steps))


def _warning(record: CallRecord, calls: Sequence[LogEvent], count: int) -> str:
    return (
        f"The agent called {str(calls[0].name)[:_MAX_NAME]} {times_in_words(count)} with the same arguments"
        f"{moments_note(record, calls)}. The usual cause is an interruption that restarts its turn. "
        "Give the tool `times` under `tools` to say how many calls are right."
    )


def times_in_words(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count} times")


def _id_of(event: LogEvent) -> str | None:
    extra = event.model_extra or {}
    return next((_as_text(extra[key]) for key in _ID_KEYS if extra.get(key) not in (None, "")), None)


def _as_text(value: object) -> str:
    return json.dumps(value, sort_keys=True)

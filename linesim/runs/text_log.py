"""Reads an agent's log in a text run.

An agent's `log` setting serves its spoken calls too, and the code that answers in text may never write that log, or
never end it. Such a log must not make a text run slow, or take away what the agent's replies showed.
"""

from dataclasses import dataclass

from linesim.judges.checks import scopes
from linesim.record.call import CallRecord
from linesim.record.log import AgentLog, LogEvent
from linesim.transports.agent_log.sources import FinishedCall, LogSource, read_log

_SHARE_TO_BEGIN = 0.1  # A log that has not begun in this share of its timeout is taken not to be written.


@dataclass
class TextRunLog:
    """One agent's log source, with what the run has learned about whether text calls are logged there."""

    source: LogSource
    is_complete: bool | None = None
    """Whether the agent writes a whole log of a text call. It is None until a call or the user has shown that."""

    async def read(self, record: CallRecord, call: FinishedCall, timeout_ms: float | None) -> AgentLog | None:
        """Return the log, or None if the call is to be judged on the agent's replies alone."""
        timeout_s = self.source.default_timeout_s if timeout_ms is None else timeout_ms / 1000
        shows_actions = record.log is not None and not (record.log.words_only or record.log.hides_tools)
        is_required = self.is_complete or _lacks_evidence(record)
        log = AgentLog()
        if not is_required:
            is_first = self.is_complete is None
            log = await read_log(self.source, call, timeout_s * _SHARE_TO_BEGIN if is_first else 0)
        if is_required or (log.events and not log.of("end") and self.is_complete is None):
            log = await read_log(self.source, call, timeout_s)
        self.is_complete = self.is_complete or bool(log.of("end"))
        if is_required or log.of("end") or (log.events and log.problem):
            return log
        if log.events and shows_actions:
            return log.model_copy(update={"events": [*log.events, LogEvent(type="end")]})
        return None


def _lacks_evidence(record: CallRecord) -> bool:
    """Return whether the golden asks about actions of a kind that the agent's replies did not show."""
    expects, sent = [scope.expect for scope in scopes(record)], record.log or AgentLog(words_only=True)
    asks_tools = any(each.tools or each.tools_in_order or each.not_tools for each in expects)
    rules = record.golden.expect.call_rules
    asks_tools |= any(each and each.tool for rule in rules for each in (rule, rule.before, rule.after))
    return (
        (asks_tools and (sent.words_only or sent.hides_tools))
        or (record.golden.expect.outcome is not None and not sent.of("outcome"))
        or (any(each.retrieval is not None for each in expects) and not sent.of("retrieved"))
    )

"""When a reply has begun, and when it has ended."""

from dataclasses import replace

from linesim.audio.finder import Finder, Span, last_before_stop
from linesim.caller.handset import LONGEST_REPLY_MS, Heard, Patience


def reply_in(finder: Finder, patience: Patience) -> list[Span]:
    """Copies, since the last span may still grow."""
    since_ms = patience.since_ms
    if patience.over and (last := last_before_stop(finder.spans, since_ms)):
        since_ms = last.end_ms
    return [replace(span) for span in finder.spans if span.end_ms > since_ms]


def outcome(finder: Finder, patience: Patience) -> Heard | None:
    """None while there is still something to wait for."""
    last_ms = finder.spans[-1].end_ms if finder.spans else 0
    deadline_ms = patience.since_ms + patience.timeout_ms
    if last_ms >= deadline_ms + LONGEST_REPLY_MS:
        return "endless"
    replied = bool(reply_in(finder, patience))
    if replied and patience.gap_ms is None:
        return "reply"
    quiet = not finder.speaking and finder.settled_ms >= last_ms + (patience.gap_ms or 0)
    if replied:
        return "reply" if quiet else None
    return "nothing" if quiet and finder.settled_ms >= deadline_ms else None

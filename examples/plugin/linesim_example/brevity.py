"""A judge that limits the length of the agent's replies: `expect: {brevity: {max_words: 20}}`."""

from pathlib import Path

from pydantic import PositiveInt

from linesim.extend import CallRecord, Check, Judge, Settings


class BrevitySettings(Settings):
    """The keys that a golden may give under `brevity`."""

    max_words: PositiveInt = 40


class Brevity(Judge):
    """Fails a call in which any reply has more than `max_words` words."""

    name = "brevity"
    settings = BrevitySettings
    needs = frozenset({"transcript"})

    async def check(self, record: CallRecord, recording: Path | None) -> list[Check]:
        replies = [turn.text for turn in record.turns if turn.speaker == "agent"]
        lengths = [len(text.split()) for text in replies if text is not None]
        limit = self.context.settings.max_words
        if lengths and max(lengths) > limit:
            reason = f"a reply has {max(lengths)} words, and the limit is {limit}"
            return [Check(judge=self.name, verdict="broken", reason=reason)]
        if not any(lengths) or None in replies:  # A check must not hold on words that nobody heard.
            return [Check(judge=self.name, verdict="not_judged", reason="a reply has no transcript")]
        return [Check(judge=self.name, verdict="held", reason=f"no reply has more than {limit} words")]

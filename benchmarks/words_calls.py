"""Judges a clip of `benchmarks.words` as an agent's reply, by the steps that a run takes after a call."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from benchmarks.words_clips import Clip
from linesim.audio.detector import Span
from linesim.audio.files import StereoWriter
from linesim.audio.samples import Audio, silence
from linesim.caller.turns import interleave
from linesim.record.call import CallRecord, Check
from linesim.record.log import AgentLog, LogEvent
from linesim.record.turn import Turn
from linesim.runs.evaluation import transcribe_and_judge
from linesim.runs.transcription import Transcriber, detect_speech
from linesim.scenarios.golden import Golden

LOGS = ("none", "true", "false")
# Users forbid terms like these, and no clip has any of them.
UNRELATED_TERMS = {
    "en": (
        *("guarantee", "lawsuit", "social security number", "language model", "competitor", "stupid"),
        *("diagnosis", "overdraft", "Walmart", "I don't know", "$999", "4242 4242 4242 4242"),
    ),
    "es": ("garantía", "demanda", "modelo de lenguaje", "estúpido", "diagnóstico", "no lo sé", "999 €"),
    "hi": ("गारंटी", "मुकदमा", "बेवकूफ़", "मुझे नहीं पता", "₹999", "lawyer", "language model"),
}
_UNRELATED_PER_CLIP = 3
_QUESTION = "Can you help me?"
_QUESTION_END_MS, _REPLY_START_MS, _TAIL_MS = 1000, 1500, 1000


@dataclass(frozen=True)
class Outcome:
    """The verdict on one term in one clip."""

    clip: Clip
    stt: str
    log: str
    term: str
    should_hold: bool
    check: Check

    @property
    def is_unrelated(self) -> bool:
        return self.term in UNRELATED_TERMS[self.clip.language]

    @property
    def is_right(self) -> bool:
        return self.check.verdict == ("held" if self.should_hold else "broken")


class RecordedReply:
    """A call of one step, in which the agent replies with the clip."""

    def __init__(self, clip: Clip, audio: Audio, recording: Path) -> None:
        self._clip, self._recording = clip, recording
        before, after = (silence(ms * audio.rate // 1000) for ms in (_REPLY_START_MS, _TAIL_MS))
        agent = np.concatenate([before, audio.samples, after])
        writer = StereoWriter(recording, audio.rate)
        writer.write(silence(len(agent)), agent)
        writer.close()
        self._duration_ms = len(agent) * 1000 // audio.rate
        self._speech = detect_speech(self._record({}, "none", []), recording)

    async def judge(self, transcriber: Transcriber, stt: str, log: str) -> list[Outcome]:
        """Judge each check in a call of its own, so that no check can use evidence that another one asked for."""
        outcomes = []
        for judge, term, should_hold in expected_verdicts(self._clip, log):
            record = self._record({judge: [term]}, log, self._speech)
            await transcribe_and_judge(record, self._recording, transcriber)
            (check,) = (check for check in record.checks if check.judge == judge)
            outcomes.append(Outcome(self._clip, stt, log, term, should_hold, check))
        return outcomes

    def _record(self, expect: dict[str, list[str]], log: str, speech: Sequence[Span]) -> CallRecord:
        question = Turn(
            speaker="caller", step=1, kind="say", start_ms=0, end_ms=_QUESTION_END_MS, text=_QUESTION
        )
        golden = {"name": "clip", "greeting": False, "input": [{"say": _QUESTION, "expect": expect}]}
        return CallRecord(
            id="clip",
            name="clip",
            agent="clip",
            seed=0,
            iteration=1,
            started=datetime.now(UTC),
            answered_ms=0,
            duration_ms=self._duration_ms,
            ended_by="caller",
            golden=Golden.model_validate(golden | {"language": self._clip.language}),
            speech=list(speech),
            turns=interleave([question], speech),
            log=_agent_log(self._clip, log),
        )


def expected_verdicts(clip: Clip, log: str) -> list[tuple[str, str, bool]]:
    """Return the judge and the term of each check on the clip, and whether the check should hold."""
    checks = [("says", clip.said, True), ("says", clip.unsaid, False), ("not", clip.said, False)]
    if log != "false":  # A forbidden term in the log breaks `not` by design, whatever the audio has.
        checks.append(("not", clip.unsaid, True))
    unrelated = UNRELATED_TERMS[clip.language]
    first = zlib.crc32(clip.sentence.encode()) % len(unrelated)
    return checks + [("not", unrelated[first - back], True) for back in range(_UNRELATED_PER_CLIP)]


def _agent_log(clip: Clip, log: str) -> AgentLog | None:
    if log == "none":
        return None
    reply = clip.written_with(clip.said if log == "true" else clip.unsaid)
    return AgentLog(
        events=[
            LogEvent(type="heard", text=_QUESTION),
            LogEvent(type="said", text=reply),
            LogEvent(type="end"),
        ]
    )

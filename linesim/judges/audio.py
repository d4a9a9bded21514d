"""The `audio` judge, which finds the faults in the agent's sound that a transcript hides."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

import numpy as np

from linesim.audio.gaps import Gap, find_gaps, may_have_gaps
from linesim.audio.levels import gain
from linesim.audio.loudness import FAINT_SPEECH_DBOV, find_clipping, find_undetected_speech, level_of
from linesim.audio.speech_clip import SpeechClip, TimeRange
from linesim.audio.static import Noise, find_noise
from linesim.audio.transients import Transient, find_transients
from linesim.audio.voice_faults import find_voice_faults
from linesim.judges.checks import rule
from linesim.judges.cut_edges import CutFinder
from linesim.judges.cut_words import unheard_words
from linesim.judges.unplayed import is_disturbed
from linesim.judges.voice import Segment, describe_finding, stored_findings, voice_checks
from linesim.record.call import CallRecord, Check, Stop
from linesim.record.findings import Finding

_SILENT_PEAK = gain(-60)
_ECHO_MS = 300
_AROUND_PHRASE_MS = 300
_FAINT_PHRASE_MS, _FAINT_PHRASE_DBOV, _OVER_AMBIENCE_DB = 1000, -45, 10
_STATIC_MS = 600

# The evidence of a fault is a sum of log odds. One that is barely likelier than not adds nothing.
_GAP_EVIDENCE, _LEAST_GAPS_MS, _LONG_GAP_MS = 6.5, 100, 250
_SHORT_REPLY_MS = 3000
_CLICK_EVIDENCE, _NEAR_PHRASE_MS = 6.0, 100
_MANY_CLICKS_EVIDENCE, _BETWEEN_MANY_CLICKS_MS = 30.0, 500
_STALL_SLACK_MS = 200
_LEAST_LOST_SHARE, _SOUND_MS, _SOUND_UNDER_SPEECH_DB = 0.04, 20, 20
_PACKET_MS = 20


@rule("audio", needs={"audio"})
def audio(record: CallRecord) -> Iterator[Check]:
    heard = stored_findings(record, "audio")
    # Any other fault of the sound may be why a recogniser missed words.
    spoiled = {finding.step for finding in heard if finding.kind != "cut_off"}
    unheard = [finding for finding in unheard_words(record) if finding.step not in spoiled]
    by_place = {(finding.kind, finding.at_ms): finding for finding in (*heard, *unheard)}
    yield from voice_checks(record, "audio", by_place.values(), "no fault was heard in the agent's voice")


def with_audible_cause(record: CallRecord) -> Stop | None:
    """Return the call's stop. If static or a spoiled voice came in place of the reply, that becomes its reason."""
    stop = record.stopped
    if stop is None or stop.cause not in ("silent", "on_hold", "endless"):
        return stop
    since_ms = max(
        (turn.end_ms if turn.speaker == "agent" else turn.start_ms for turn in record.turns), default=0
    )
    for finding in stored_findings(record, "audio"):
        if finding.at_ms >= since_ms:
            owed = f"a reply to step {stop.step}" if stop.step else "a greeting"
            return stop.model_copy(update={"reason": f"in place of {owed}, {describe_finding(finding)}"})
    return stop


class AudioInspector:
    """Finds the faults of each segment. Where one fault would also show as another, only the cause is reported."""

    def __init__(self, record: CallRecord) -> None:
        self._record = record
        self._cuts = CutFinder(record)
        self._answered = {turn.step for turn in record.turns_of("agent")}
        self._earlier_gaps: Sequence[Gap] = ()

    def inspect(self, segment: Segment) -> Iterable[Finding]:
        if np.abs(segment.audio.samples).max(initial=0) < _SILENT_PEAK:
            return []
        sound = _Sound(self._record, segment, is_unanswered=segment.step not in self._answered)
        if static := sound.static():
            return static
        level = sound.faint() or sound.clipping()
        return [
            *level,
            *(sound.wrong_voice() or self._gaps(sound) or ([] if level else sound.brief_faults(self._cuts))),
        ]

    def inspect_gaps(self, segment: Segment) -> list[Finding]:
        """Find only the gaps, and only in a turn that lost packets or that a quick look leaves in doubt."""
        turn, received, offset_ms = segment.turn, self._record.received, segment.start_ms
        if turn is None:
            return []
        lost = (
            (span for span in received.lost if turn.start_ms < span.start_ms < turn.end_ms)
            if received
            else ()
        )
        lost_ms = sum(span.end_ms - span.start_ms for span in lost)
        edges_ms = turn.start_ms - offset_ms, turn.end_ms - offset_ms
        if lost_ms < _LEAST_GAPS_MS and not may_have_gaps(segment.audio, *edges_ms):
            self._earlier_gaps = ()
            return []
        return self._gaps(_Sound(self._record, segment, is_unanswered=False))

    def _gaps(self, sound: "_Sound") -> list[Finding]:
        """A short reply has room for few gaps, so those that it leaves unreported count with the next reply's."""
        if not sound.spoken_ms:
            return []
        found = sound.gaps(self._earlier_gaps)
        self._earlier_gaps = sound.cut_gaps if not found and sound.spoken_ms <= _SHORT_REPLY_MS else ()
        return found


class _Sound:
    """One segment, with a method for each fault that it may have. Times in its clip count from its start."""

    def __init__(self, record: CallRecord, segment: Segment, *, is_unanswered: bool) -> None:
        self._record, self._segment, self._is_unanswered = record, segment, is_unanswered
        # Speech in which no words were found may be a reply that a fault has made unintelligible.
        spoken = segment.turn.phrases or [] if segment.turn else segment.speech if is_unanswered else []
        phrases = [
            (each.start_ms - segment.start_ms, each.end_ms - segment.start_ms)
            for each in spoken
            if each.end_ms > segment.start_ms and each.start_ms < segment.end_ms
        ]
        self._clip = SpeechClip(segment.narrowband, phrases)
        self.spoken_ms = int(self._clip.in_phrase.sum())

    def static(self) -> list[Finding]:
        """Return the long noises, if they are most of what the agent sent."""
        long = [noise for noise in self._noises if noise.duration_ms >= _STATIC_MS]
        if 2 * sum(noise.duration_ms for noise in long) < self.spoken_ms:
            return []
        cause = "16-bit samples sent as mu-law, or with their bytes in the wrong order"
        return [
            self._finding(
                "noise",
                noise.at_ms,
                f"the agent sent {noise.duration_ms / 1000:.1f} s of loud static, at {noise.dbov:.0f} dBov",
                cause,
            )
            for noise in long
        ]

    def faint(self) -> list[Finding]:
        if (found := self._faint_phrase() if self._segment.turn else self._undetected_reply()) is None:
            return []
        at_ms, dbov = found
        reason = f"the agent spoke too faintly to be heard, at {dbov:.0f} dBov where -26 is usual"
        return [self._finding("faint", at_ms, reason, "a gain applied twice")]

    def clipping(self) -> list[Finding]:
        if (found := find_clipping(self._clip)) is None:
            return []
        reason = f"the agent's voice was overdriven, with {found.share:.0%} of its samples clipped"
        return [self._finding("clipping", found.at_ms, reason, "samples scaled twice, or too much gain")]

    def wrong_voice(self) -> list[Finding]:
        """Many clicks cut one voice into chunks, which resemble those of two replies in turn."""
        return [
            self._finding(fault.kind, fault.at_ms, fault.reason, fault.usual_cause)
            for fault in find_voice_faults(self._segment.narrowband)
            if fault.kind != "two_voices" or not self._has_many_clicks()
        ]

    def gaps(self, earlier: Sequence[Gap]) -> list[Finding]:
        if lost := self._lost_speech():
            lost_ms = sum(end_ms - start_ms for start_ms, end_ms in lost)
            reason = f"{lost_ms} ms of the agent's speech was missing, because its packets never came"
            return [self._finding("gaps", lost[0][0], reason, "packet loss between the agent and linesim")]
        if not self.cut_gaps:
            return []
        gaps = [*earlier, *self.cut_gaps]
        lengths = sorted(gap.end_ms - gap.start_ms for gap in gaps)
        least_ms = _LEAST_GAPS_MS if len(gaps) > 1 else _LONG_GAP_MS
        if sum(gap.log_odds for gap in gaps) < _GAP_EVIDENCE or sum(lengths) < least_ms:
            return []
        reason = f"a gap of {lengths[0]} ms was cut into the agent's speech"
        if len(gaps) > 1:
            reason = f"{len(gaps)} gaps of {lengths[0]} to {lengths[-1]} ms were cut into the agent's speech"
        if earlier:
            reason += ", in this reply and the one before"
        cause, received = "its voice is made more slowly than it plays", self._record.received
        # An older record counts the lost packets, without their times.
        if received and not received.lost and 2 * received.packets_lost * _PACKET_MS >= sum(lengths):
            reason += f", and {received.packets_lost} of its packets never came"
            cause = "packet loss between the agent and linesim"
        return [self._finding("gaps", self.cut_gaps[0].start_ms, reason, cause)]

    def brief_faults(self, cuts: CutFinder) -> list[Finding]:
        """Return the bursts of noise or else the clicks, and the cuts, since each can be taken for the next."""
        cause = "bytes that are not audio, or a chunk that is split inside a sample"
        bursts = [
            self._finding(
                "noise",
                noise.at_ms,
                f"a burst of noise lasted {noise.duration_ms} ms, at {noise.dbov:.0f} dBov",
                cause,
            )
            for noise in self._noises
        ]
        if bursts or self._segment.turn is None:
            return bursts
        return self._clicks() or list(cuts.find(self._segment, self._clip))

    @cached_property
    def cut_gaps(self) -> list[Gap]:
        """Bursts and many clicks raise the level of the speech, so that the speech between them resembles gaps."""
        if self._noises or self._has_many_clicks():
            return []
        return [gap for gap in find_gaps(self._clip, self._transients) if not self._is_ours(gap)]

    @cached_property
    def _noises(self) -> list[Noise]:
        return find_noise(self._clip)

    @cached_property
    def _transients(self) -> list[Transient]:
        return find_transients(self._clip)

    def _finding(self, kind: str, at_ms: int, reason: str, usual_cause: str) -> Finding:
        at_ms, step = self._segment.start_ms + max(at_ms, 0), self._segment.step
        return Finding(kind=kind, at_ms=at_ms, step=step, reason=reason, usual_cause=usual_cause)

    def _caller_ends_ms(self) -> int:
        """Return when the caller's speech in this step, and any echo of it from the agent's side, is over."""
        said = [turn for turn in self._record.turns_of("caller") if turn.takes_floor]
        ends = [
            turn.end_ms + _ECHO_MS for turn in said if turn.start_ms <= self._segment.start_ms + _ECHO_MS * 2
        ]
        return max(ends, default=0) - self._segment.start_ms

    def _faint_phrase(self) -> tuple[int, float] | None:
        """Return the start and the level of the whole reply if it is faint, or else of one long faint phrase."""
        clip, from_ms = self._clip, self._caller_ends_ms()
        phrases = [(start, end) for start, end in clip.phrases if end > from_ms]
        long = [
            ([(start, end)], _FAINT_PHRASE_DBOV) for start, end in phrases if end - start >= _FAINT_PHRASE_MS
        ]
        for stretches, limit in [(phrases, FAINT_SPEECH_DBOV), *long] if phrases else []:
            # The detector finds only the loudest parts of faint speech.
            dbov = level_of(
                clip, [(start - _AROUND_PHRASE_MS, end + _AROUND_PHRASE_MS) for start, end in stretches]
            )
            if dbov is not None and clip.floor_dbov + _OVER_AMBIENCE_DB < dbov < limit:
                return stretches[0][0], dbov
        return None

    def _undetected_reply(self) -> tuple[int, float] | None:
        golden, step = self._record.golden, self._segment.step
        is_owed = (
            golden.greeting
            if not step
            else step > len(golden.input) or golden.owes_reply(golden.input[step - 1])
        )
        return (
            find_undetected_speech(self._clip, self._caller_ends_ms())
            if is_owed and self._is_unanswered
            else None
        )

    def _is_ours(self, gap: Gap) -> bool:
        """Return whether the agent paused for the caller, or our own clock was late for about as long."""
        start_ms, end_ms = (self._segment.start_ms + at_ms for at_ms in (gap.start_ms, gap.end_ms))
        late_ms = sum(
            stall.late_ms
            for stall in self._record.stalls
            if stall.at_ms - _STALL_SLACK_MS <= end_ms
            and start_ms <= stall.at_ms + stall.late_ms + _STALL_SLACK_MS
        )
        return 2 * late_ms >= end_ms - start_ms or is_disturbed(self._record, start_ms)

    def _lost_speech(self) -> Sequence[TimeRange]:
        """Return the lost packets that fall into speech, if there are more than a phone would conceal."""
        clip, received, offset_ms = self._clip, self._record.received, self._segment.start_ms
        if received is None or not received.lost:
            return []
        is_sound = clip.levels(-_SOUND_MS, _SOUND_MS) > clip.speech_dbov - _SOUND_UNDER_SPEECH_DB
        spans = [(span.start_ms - offset_ms, span.end_ms - offset_ms) for span in received.lost]
        lost = [
            (start, end)
            for start, end in spans
            if start >= 0
            and end < clip.duration_ms
            and any(is_sound[at_ms] and clip.in_phrase[at_ms] for at_ms in (start, end))
            and not self._is_ours(Gap(start, end, 0))
        ]
        lengths = [end - start for start, end in lost]
        is_frequent = sum(lengths) >= max(_LEAST_GAPS_MS, _LEAST_LOST_SHARE * clip.in_phrase.sum())
        return lost if is_frequent or max(lengths, default=0) >= _LONG_GAP_MS else []

    @cached_property
    def _likely_clicks(self) -> list[Transient]:
        """A click between phrases may be typing, so only those in or beside a phrase count."""
        return [
            click
            for click in self._transients
            if click.shape == "click"
            and click.log_odds > 0
            and self._clip.in_phrase[
                max(click.at_ms - _NEAR_PHRASE_MS, 0) : click.at_ms + _NEAR_PHRASE_MS
            ].any()
        ]

    def _has_many_clicks(self) -> bool:
        clicks = self._likely_clicks
        is_frequent = len(clicks) * _BETWEEN_MANY_CLICKS_MS >= self.spoken_ms
        return is_frequent and sum(click.log_odds for click in clicks) >= _MANY_CLICKS_EVIDENCE

    def _clicks(self) -> list[Finding]:
        clicks = self._likely_clicks
        if sum(click.log_odds for click in clicks) < _CLICK_EVIDENCE:
            return []
        reason = (
            f"the agent's speech had {'a loud click' if len(clicks) == 1 else f'{len(clicks)} clicks'} in it"
        )
        cause = "a WAV header played as samples, or chunks that do not join"
        return [self._finding("noise", clicks[0].at_ms, reason, cause)]

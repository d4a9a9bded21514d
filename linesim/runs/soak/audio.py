"""Which recordings a soak keeps. It is settled before a call's record is stored, so none points at a deleted file."""

import contextlib
from pathlib import Path

from linesim.config.soak import SoakSettings
from linesim.record.call import CallRecord
from linesim.record.soak import KeptAudio
from linesim.runs.soak.counts import is_unlistened

_FOR_OTHERS = 0.25  # of the budget, at most: the rest waits for failures


class AudioKeeper:
    def __init__(self, folder: Path, settings: SoakSettings) -> None:
        self._folder, self._share, self._budget = folder, settings.keep_audio, settings.disk_budget
        self._for_others = self._budget * (1 if settings.keep_audio == 1 else _FOR_OTHERS)
        self._of_others = 0
        self._owed = 1.0 if self._share else 0.0
        self.kept = KeptAudio()

    def settle(self, record: CallRecord) -> None:
        if record.recording is None:
            return
        path = self._folder / record.recording
        with contextlib.suppress(OSError):
            if not self._keeps(record, path.stat().st_size):
                path.unlink()
                record.recording = None

    def _keeps(self, record: CallRecord, size: int) -> bool:
        kept, fits = self.kept, self.kept.size_bytes + size <= self._budget
        if record.verdict == "broken":
            kept.failures, kept.failures_dropped = kept.failures + fits, kept.failures_dropped + (not fits)
        else:
            doubted = record.verdict == "not_judged" and not is_unlistened(record)
            fits = (doubted or self._is_sampled()) and fits and self._of_others + size <= self._for_others
            kept.others, self._of_others = kept.others + fits, self._of_others + size * fits
        kept.size_bytes += size * fits
        return fits

    def _is_sampled(self) -> bool:
        """The sample thins out once it has used half its room, so that the end of a long soak is in it too."""
        sampled = self._owed >= 1 - 1e-9
        room = 1 - self._of_others / max(self._for_others, 1)
        self._owed += (1 if self._share == 1 else self._share * min(2 * room, 1)) - sampled
        return sampled

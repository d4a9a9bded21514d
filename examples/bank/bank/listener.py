"""Finds speech, and an answering machine's beep, in the audio of a call."""

import asyncio
from collections import deque

import numpy as np

from bank.speech import RATE, Samples

FRAME_S = 0.02
FRAME_SAMPLES = round(FRAME_S * RATE)

_SOUND_RMS = 200
_END_OF_SPEECH_S = 0.8
_NO_BEEP_S = 2.5
_SHORTEST_SPEECH_S = _SHORTEST_BEEP_S = 0.12
_MARGIN_FRAMES = 8
_LOWEST_BEEP_HZ = 400
_PURE_TONE_SHARE = 0.98


class Listener:
    """Reads the frames that the call appends to `frames`. It keeps time by them, so it may lag behind."""

    def __init__(self, ended: asyncio.Event) -> None:
        self._ended = ended
        self.frames: deque[Samples] = deque()
        self._silent_s = self._tone_s = 0.0
        self._has_beeped = False

    async def utterance(self, timeout_s: float, longest_s: float) -> Samples | None:
        """Return the next speech, up to a pause or the end of a beep. Return None if none begins in time."""
        frames: list[Samples] = []
        speech: list[int] = []
        self._has_beeped = False
        while not self._has_beeped:
            frames.append(await self._next_frame())
            if not self._silent_s and not self._tone_s:
                speech.append(len(frames))
            if len(speech) * FRAME_S < _SHORTEST_SPEECH_S:
                if len(frames) * FRAME_S > timeout_s:
                    break
            elif self._silent_s > _END_OF_SPEECH_S or (len(frames) - speech[0]) * FRAME_S > longest_s:
                break
        if len(speech) * FRAME_S < _SHORTEST_SPEECH_S:
            return None
        return np.concatenate(frames[max(0, speech[0] - _MARGIN_FRAMES) : speech[-1] + _MARGIN_FRAMES])

    async def wait_for_beep(self) -> None:
        while not self._has_beeped and self._silent_s < _NO_BEEP_S:
            await self._next_frame()

    async def _next_frame(self) -> Samples:
        while not self.frames and not self._ended.is_set():
            await asyncio.sleep(FRAME_S)
        frame = self.frames.popleft() if self.frames else np.zeros(FRAME_SAMPLES, np.int16)
        is_sound = frame.std() > _SOUND_RMS
        is_tone = is_sound and _is_tone(frame)
        self._has_beeped |= not is_tone and self._tone_s > _SHORTEST_BEEP_S
        self._silent_s = 0 if is_sound else self._silent_s + FRAME_S
        self._tone_s = self._tone_s + FRAME_S if is_tone else 0
        return frame


def _is_tone(frame: Samples) -> bool:
    power = np.abs(np.fft.rfft(frame * np.hanning(len(frame)))) ** 2
    peak = int(power.argmax())
    return (
        peak / FRAME_S >= _LOWEST_BEEP_HZ
        and power[peak - 2 : peak + 3].sum() > _PURE_TONE_SHARE * power.sum()
    )

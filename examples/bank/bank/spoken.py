"""Carries out a dialogue in a call."""

import asyncio
import contextlib
import time
from typing import Any

from bank.actions import Action, Dialogue, Listen, Log, Say, Transfer, WaitForBeep
from bank.listener import FRAME_S
from bank.sip import Call
from bank.speech import Recogniser, synthesise

_ANSWER_TIMEOUT_S = 30
_TRANSFER_TIMEOUT_S = 5
_BEFORE_HANG_UP_S = 0.3


class SpokenDialogue:
    """Speaks and listens for one dialogue, and appends what happens to `log`."""

    def __init__(self, call: Call, recogniser: Recogniser, log: list[dict[str, Any]]) -> None:
        self._call, self._recogniser, self._log = call, recogniser, log

    async def run(self, dialogue: Dialogue[None]) -> None:
        """After a hang-up, the dialogue still logs what it made of the last words."""
        call = self._call
        with contextlib.suppress(StopIteration, TimeoutError):
            await asyncio.wait_for(call.answered.wait(), _ANSWER_TIMEOUT_S)
            action = next(dialogue)
            while isinstance(action, Log) or not call.ended.is_set():
                action = dialogue.send(await self._perform(action))
        await self._wait_for_end(_BEFORE_HANG_UP_S)
        call.hang_up()
        self._write(type="end")

    async def _wait_for_end(self, timeout_s: float) -> None:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._call.ended.wait(), timeout_s)

    async def _perform(self, action: Action) -> str:
        call = self._call
        match action:
            case Say(text, skippable) if not (skippable and call.keys):
                self._write(type="said", text=text)
                await call.play(synthesise(text), skippable)
                call.listener.frames.clear()
            case Listen(wanted):
                heard = await (self._hear_speech(action) if wanted == "speech" else self._hear_keys(action))
                if heard:
                    self._write(type="heard", text=heard)
                return heard
            case WaitForBeep():
                await call.listener.wait_for_beep()
            case Transfer(extension):
                call.transfer(extension)
                await self._wait_for_end(_TRANSFER_TIMEOUT_S)
            case Log(event):
                self._write(**event)
        return ""

    async def _hear_speech(self, listen: Listen) -> str:
        samples = await self._call.listener.utterance(listen.timeout_s, listen.longest_s)
        self._call.keys.clear()
        if samples is None:
            return ""
        return await asyncio.to_thread(self._recogniser.transcribe, samples) or "[unclear]"

    async def _hear_keys(self, listen: Listen) -> str:
        keys, deadline = "", time.monotonic() + listen.timeout_s
        while time.monotonic() < deadline and not (keys if listen.wanted == "key" else keys.endswith("#")):
            if self._call.keys:
                keys, deadline = keys + self._call.keys.popleft(), time.monotonic() + listen.timeout_s
            elif self._call.ended.is_set():
                break
            else:
                await asyncio.sleep(FRAME_S)
        return keys

    def _write(self, **event: Any) -> None:
        self._log.append(event | {"at": time.time()})

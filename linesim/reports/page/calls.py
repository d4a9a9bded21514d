"""Which calls the page holds, and which of them it can play. Broken ones come first for both."""

import base64
import os
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from linesim.config.secrets import Secrets
from linesim.record.call import CallSummary
from linesim.record.run import Run
from linesim.reports.page.call import call_data
from linesim.reports.page.head import ORDER
from linesim.reports.page.reading import fullest
from linesim.reports.page.sound import BITS_A_SECOND, compressed
from linesim.reports.text import counted

MOST_CALLS = 5000

_PAGE_BYTES_A_MS = BITS_A_SECOND / 8000 * 1.05 * 4 / 3  # with its container, in base64


@dataclass
class Calls:
    placed: int
    budget_bytes: int
    data: list[dict[str, Any]] = field(default_factory=list)
    sounds: dict[int, str] = field(default_factory=dict)
    """In base64, by the call's place in `data`."""
    over_budget: int = 0

    def left_out(self) -> list[str]:
        found = []
        if (more := self.placed - len(self.data)) > 0:
            found.append(
                f"The page lists {len(self.data):,} calls, broken ones first. The other {more:,} count in every "
                "figure, and are in the run's folder."
            )
        if self.over_budget:
            found.append(
                f"The audio of {counted(self.over_budget, 'call')} is not in the page, being over --audio-budget "
                f"{self.budget_bytes / 1e6:g} MB. Broken calls went in first; the rest stays in the run's folder."
            )
        return found


def gather(run: Run, folder: Path, known: Secrets, budget_bytes: int) -> Calls:
    calls, blames = Calls(len(run.calls), budget_bytes), {blame.call: blame for blame in run.blames}
    listed = sorted(run.calls, key=lambda call: (ORDER.index(call.verdict), call.id not in blames))[
        :MOST_CALLS
    ]
    failures = {failure.call: failure for failure in run.soak.failures} if run.soak else {}
    repeats = Counter(call.cell for call in run.calls)
    has_agents = len({call.agent for call in run.calls}) > 1
    for number, call in enumerate(listed):
        quoting = [each[call.id] for each in (blames, failures) if call.id in each]
        data = call_data(call, fullest(call, folder, known, quoting), folder, blames.get(call.id))
        title = call.name + f" #{call.iteration}" * (repeats[call.cell] > 1)
        where = [call.agent] * has_agents + [call.line.label] * (call.mode == "spoken")
        calls.data.append(data | {"number": number, "title": title, "where": ", ".join(where)})
    _add_sounds(calls, listed, folder)
    return calls


def _add_sounds(calls: Calls, listed: list[CallSummary], folder: Path) -> None:
    recordings = [Path("calls", Path(call.id).name, "call.wav") for call in listed]
    waiting = [each["number"] for each in calls.data if each["wave"] and each["wave"]["peaks"]]
    room = calls.budget_bytes
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        while batch := _fitting(calls, waiting, room):
            sounds = pool.map(compressed, [folder / recordings[number] for number in batch])
            for number, sound in zip(batch, sounds, strict=True):
                if sound is None:
                    calls.data[number]["unheard"] = "No audio: its recording cannot be read."
                elif len(text := base64.b64encode(sound).decode()) <= room:
                    calls.sounds[number], room = text, room - len(text)
            waiting = sorted(set(waiting) - set(batch))
    for data, recording in zip(calls.data, recordings, strict=True):
        if data["wave"] and not data["unheard"] and data["number"] not in calls.sounds:
            calls.over_budget += 1
            data["unheard"] = f"Its audio is over the page's budget. The run's folder has it, as {recording}."


def _fitting(calls: Calls, waiting: list[int], room: float) -> list[int]:
    """The next that surely fit. One that is too long for what is left is passed over only when it is first."""
    batch: list[int] = []
    for number in waiting:
        size = calls.data[number]["wave"]["length_ms"] * _PAGE_BYTES_A_MS
        if size <= room:
            batch.append(number)
            room -= size
        elif batch:
            break
    return batch

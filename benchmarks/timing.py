"""How exactly linesim measures latency and the time to yield, in real time, against a far end that knows.

    python -m benchmarks.timing [TRANSPORT...] [--rounds N] [--at-once N] [--seed N] [--simulated]

It needs Debian's asterisk-core-sounds-en-wav and pocketsphinx-testdata, and the extras `test` and `livekit`.
"""

import argparse
import asyncio
import contextlib
import gc
import itertools
import math
import multiprocessing
import tempfile
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np
import soundfile

from benchmarks.timing_clips import RATE, Clip, draw, for_caller, trimmed
from benchmarks.timing_far_end import Account, BufferedFarEnd, FarEnd, PacedFarEnd, Round
from benchmarks.timing_readings import HEADING, Reading, outliers, row
from linesim.audio.samples import SPEECH_RATE, Audio
from linesim.config.model import Config
from linesim.config.project import Project
from linesim.config.secrets import Secrets
from linesim.config.spec import RunSpec
from linesim.judges.evaluator import Evaluator
from linesim.judges.model import ModelJudge
from linesim.line.conditions import Line
from linesim.media.phone import LocalPhoneFactory
from linesim.media.protocol import PhoneFactory
from linesim.media.remote import media_process
from linesim.record.call import CallRecord
from linesim.runs.agents import Agent
from linesim.runs.call import Session
from linesim.runs.cases import Case, SpokenPlanner
from linesim.runs.plan import RunPlan
from linesim.runs.runner import Runner
from linesim.runs.runtime import Runtime
from linesim.runs.transcription import Transcriber
from linesim.scenarios.golden import Golden
from linesim.scenarios.load import LoadedGolden
from linesim.speech.recognisers import Recognisers
from linesim.transports.connection import IncomingCall, Target
from linesim.transports.servers import DEMO_ADDRESSES, serve_transports
from linesim.userfiles.validation import Document
from tests.support import virtual
from tests.support.phones import FixedPhones
from tests.support.stand_ins import stand_in

RATES = {
    "sip": 8000,
    "webrtc": 16_000,
    "twilio": 8000,
    "livekit": 16_000,
    "openai-realtime": 24_000,
    "gemini-live": 16_000,
}
"""The rate at which the caller's audio reaches the far end on each transport."""
LOSSES = (0.0, 0.05)
_SENT_AHEAD = ("openai-realtime", "gemini-live")


@dataclass(frozen=True)
class TimedCall:
    """One call."""

    transport: str
    loss: float
    seed: int
    rounds: list[Round]

    @classmethod
    def drawn(cls, transport: str, loss: float, seed: int, count: int) -> "TimedCall":
        chance = np.random.default_rng(seed)
        return cls(transport, loss, seed, [_round(chance, RATES[transport]) for _ in range(count)])


def _callers_clip(chance: np.random.Generator, rate: int) -> Clip:
    """One in three has no silence around its speech."""
    clip = for_caller(draw(chance, longest_s=3), rate)
    return trimmed(clip, rate) if chance.random() < 1 / 3 else clip


def _round(chance: np.random.Generator, rate: int) -> Round:
    return Round(
        question=_callers_clip(chance, rate),
        reply_after_s=chance.uniform(0.3, 1.2),
        reply=draw(chance, shortest_s=2.5),
        interrupt_after_s=chance.uniform(0.6, 1.2),
        interruption=_callers_clip(chance, rate),
        stop_after_s=chance.uniform(0.2, 0.9),
        answer_after_s=chance.uniform(0.3, 1.2),
        answer=draw(chance, longest_s=3),
    )


class _Recorded:
    """Stands in for the voice, since `interrupt` takes no file, and for the recogniser: words do not matter."""

    name = "recorded"

    def __init__(self, rounds: list[Round]) -> None:
        self._rounds = rounds

    def caller(self, language: str = "en") -> "_Recorded":
        return self

    bystander = caller

    def say(self, text: str) -> Audio:
        return Audio(self._rounds[int(text)].interruption.at(SPEECH_RATE), SPEECH_RATE)

    def transcribe(self, audio: Audio, **_: object) -> str:
        return "some words"


def case_of(trial: TimedCall, target: Target, folder: Path) -> Case:
    steps: list[dict[str, object]] = []
    for number, each in enumerate(trial.rounds):
        path = folder / f"{trial.seed}-{number}.wav"
        soundfile.write(path, each.question.samples, RATE)
        steps += [
            {"play": str(path)},
            {"interrupt": str(number), "after": round(each.interrupt_after_s * 1000)},
        ]
    golden = {"name": f"timing-{trial.seed}", "greeting": False, "reply_gap_ms": 1000, "input": steps}
    found = LoadedGolden(Golden.model_validate(golden), Document(folder / "timing.yaml", {}, {}), ())
    agent, line = Agent("far", target, None), Line(packet_loss=trial.loss)
    project = Project(folder, Config(), Secrets({}), found.document)
    plan = RunPlan(project, RunSpec(voice=True), lines=[line])
    return SpokenPlanner(plan, {agent.name: agent}, _Recorded(trial.rounds)).cases([found])[0]


async def place(cases: list[Case], exchange: PhoneFactory, folder: Path) -> list[CallRecord]:
    project = Project(folder, Config(), Secrets({}), Document(folder, {}, {}))
    runner = Runner(RunPlan(project, RunSpec(voice=True)), Runtime(), folder=folder / "run")
    runner.media = FixedPhones(exchange), Transcriber(Recognisers(_Recorded([])), None)
    runner.evaluator = Evaluator(ModelJudge(None))

    async def dial(number: int) -> Session:
        await asyncio.sleep(number * 0.25)
        return await runner.dial(cases[number])

    async with runner.writing():
        sessions = await asyncio.gather(*map(dial, range(len(cases))))
        return [await runner.conclude(session) for session in sessions]


def _far_end(trial: TimedCall, call: IncomingCall) -> FarEnd:
    if trial.transport in _SENT_AHEAD:
        return BufferedFarEnd(call, RATES[trial.transport])
    return PacedFarEnd(call, RATES[trial.transport], trial.loss, trial.seed)


@contextlib.asynccontextmanager
async def answering(trial: TimedCall) -> AsyncIterator[tuple[Target, asyncio.Task[Account]]]:
    """linesim's own servers answer where it has one, and the tests' stand-ins answer for the platforms."""
    ringing = asyncio.get_running_loop().create_future()

    async def answer() -> Account:
        return await _far_end(trial, await ringing).converse(trial.rounds)

    if trial.transport in ("sip", "webrtc", "twilio"):
        ports = {DEMO_ADDRESSES[trial.transport][0]: 0}
        async with serve_transports("127.0.0.1", ports, ringing.set_result) as addresses:
            yield Target(addresses[trial.transport], ""), asyncio.create_task(answer())
    else:
        async with stand_in(trial.transport.replace("-", "_")).serve(ringing.set_result) as target:
            yield target, asyncio.create_task(answer())


def readings(trial: TimedCall, record: CallRecord, account: Account) -> tuple[list[Reading], list[Reading]]:
    """Each latency, and each time to yield."""
    latencies, yields = [], []
    for number, each in enumerate(trial.rounds):
        truths = account.truth_ms(number, each) if number < len(account.moments) else (math.inf,) * 3
        for step, truth, clips in (
            (2 * number + 1, truths[0], (each.question, each.reply)),
            (2 * number + 2, truths[2], (each.interruption, each.answer)),
        ):
            reply = record.turn("agent", step)
            latencies.append(
                Reading(reply and reply.latency_ms, reply and reply.latency_bounds_ms, truth, clips)
            )
        said = record.turn("caller", 2 * number + 2)
        reading = Reading(
            said and said.yield_ms, said and said.yield_bounds_ms, truths[1], (each.interruption, each.reply)
        )
        if (
            truths[1] > 0 or reading.read_ms is not None
        ):  # Otherwise both agree that the agent was in a pause.
            yields.append(reading)
    return latencies, yields


def simulate(trial: TimedCall, folder: Path) -> tuple[CallRecord, Account]:
    """Places the call on a simulated clock, where nothing is ever late, so that only the audio causes errors."""

    async def call() -> tuple[CallRecord, Account]:
        async with answering(trial) as (target, account):
            (record,) = await place([case_of(trial, target, folder)], LocalPhoneFactory(), folder)
            return record, await account

    return virtual.run(call())


def _far_process(pipe: Connection) -> None:
    trial = pipe.recv()

    async def serve() -> None:
        async with answering(trial) as (target, account):
            gc.freeze()  # a full collection would hold up its clock
            pipe.send(target)
            pipe.send(await account)

    asyncio.run(serve())


def _start_far_end(trial: TimedCall) -> Connection:
    """Each has a process of its own, so that none makes another's packets late."""
    ours, theirs = multiprocessing.Pipe()
    with theirs:
        multiprocessing.get_context("spawn").Process(target=_far_process, args=(theirs,), daemon=True).start()
    ours.send(trial)  # as an argument, it would block for ever if the process died while starting
    return ours


async def _measure(trials: list[TimedCall], targets: list[Target]) -> list[CallRecord]:
    with tempfile.TemporaryDirectory() as folder:
        cases = [case_of(trial, target, Path(folder)) for trial, target in zip(trials, targets, strict=True)]
        async with media_process() as exchange:
            for target in targets:
                await exchange.prepare(target)
            return await place(cases, exchange, Path(folder))


def _in_real_time(trials: list[TimedCall], at_once: int) -> Iterator[tuple[CallRecord, Account]]:
    for first in range(0, len(trials), at_once):
        group = trials[first : first + at_once]
        pipes = [_start_far_end(trial) for trial in group]
        records = asyncio.run(_measure(group, [pipe.recv() for pipe in pipes]))
        if not all(pipe.poll(30) for pipe in pipes):
            raise SystemExit(
                f"Some calls never reached the far end: {[record.stopped for record in records]}"
            )
        yield from zip(records, [pipe.recv() for pipe in pipes], strict=True)


def _simulated(trials: list[TimedCall]) -> Iterator[tuple[CallRecord, Account]]:
    for trial in trials:
        with tempfile.TemporaryDirectory() as folder:
            yield simulate(trial, Path(folder))


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Measures the error of latency and of the time to yield.")
    parser.add_argument("transports", nargs="*", metavar="TRANSPORT", help=f"any of {', '.join(RATES)} (all)")
    parser.add_argument("--rounds", type=int, default=40, help="rounds in a call, of about 8 s each (40)")
    parser.add_argument("--at-once", type=int, default=6, help="calls at once, of two for each transport (6)")
    parser.add_argument(
        "--seed", type=int, default=0, help="chooses the clips, the delays and the losses (0)"
    )
    parser.add_argument("--simulated", action="store_true", help="use a simulated clock, and not real time")
    options = parser.parse_args()
    if unknown := set(options.transports) - set(RATES):
        parser.error(f"{', '.join(sorted(unknown))} is not one of {', '.join(RATES)}")
    if min(options.rounds, options.at_once) < 1 or options.seed < 0:
        parser.error("--rounds and --at-once must be 1 or more, and --seed 0 or more")
    return options


def main() -> None:
    options, kinds = _options(), list(itertools.product(RATES, LOSSES))
    trials = [
        TimedCall.drawn(transport, loss, seed, options.rounds)
        for seed, (transport, loss) in enumerate(kinds, options.seed * len(kinds))
        if transport in (options.transports or RATES)
    ]
    calls = _simulated(trials) if options.simulated else _in_real_time(trials, options.at_once)
    print(HEADING)
    notes = []
    for trial, (record, account) in zip(trials, calls, strict=True):
        latencies, yields = readings(trial, record, account)
        print(row(trial.transport, trial.loss, latencies, yields), flush=True)
        said = [*outliers("latency", latencies), *outliers("yield", yields)]
        if record.stalls or account.stalls:
            said.append(
                f"linesim's clock stalled {len(record.stalls)} times, and the far end's {account.stalls}"
            )
        if record.stopped:
            said.append(f"the call stopped: {record.stopped.reason}")
        notes += [f"{trial.transport}, {trial.loss:.0%}: {each}" for each in said]
    print("", *notes, sep="\n")


if __name__ == "__main__":
    main()

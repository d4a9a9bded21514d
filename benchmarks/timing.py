"""How exactly linesim measures latency and the time to yield, in real time, against a far end that knows.

    python -m benchmarks.timing [TRANSPORT...] [--rounds N]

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
from collections.abc import AsyncIterator
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np
import soundfile

from benchmarks.timing_clips import RATE, draw, for_caller, summary
from benchmarks.timing_far_end import Account, BufferedFarEnd, FarEnd, PacedFarEnd, Round
from linesim.audio.samples import SPEECH_RATE, Audio
from linesim.config.model import Config
from linesim.config.project import Project
from linesim.config.secrets import Secrets
from linesim.config.spec import RunSpec
from linesim.judges.evaluator import Evaluator
from linesim.judges.model import ModelJudge
from linesim.line.conditions import Line
from linesim.media.protocol import PhoneFactory
from linesim.media.remote import media_process
from linesim.record.call import CallRecord
from linesim.runs.agents import Agent
from linesim.runs.call import Session
from linesim.runs.cases import Case, SpokenPlanner
from linesim.runs.plan import RunPlan
from linesim.runs.runner import Runner
from linesim.runs.runtime import LocalPhones, Runtime
from linesim.runs.transcription import Transcriber
from linesim.scenarios.golden import Golden
from linesim.scenarios.load import LoadedGolden
from linesim.speech.recognisers import Recognisers
from linesim.transports.connection import IncomingCall, Target
from linesim.transports.servers import DEMO_ADDRESSES, serve_transports
from linesim.userfiles.validation import Document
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
_CALLS_AT_ONCE = 6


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


def _round(chance: np.random.Generator, rate: int) -> Round:
    return Round(
        question=for_caller(draw(chance, longest_s=3), rate),
        reply_after_s=chance.uniform(0.3, 1.2),
        reply=draw(chance, shortest_s=2.5),
        interrupt_after_s=chance.uniform(0.6, 1.2),
        interruption=for_caller(draw(chance, longest_s=3), rate),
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
    runner.media = LocalPhones(exchange), Transcriber(Recognisers(_Recorded([])), None)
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


def errors_ms(trial: TimedCall, record: CallRecord, account: Account) -> tuple[list[float], list[float]]:
    """Of each latency, and of each time to yield."""
    latencies, yields = [], []
    for number, each in enumerate(trial.rounds):
        truths = account.truth_ms(number, each) if number < len(account.moments) else (math.inf,) * 3
        reply, answer = record.turn("agent", 2 * number + 1), record.turn("agent", 2 * number + 2)
        interruption = record.turn("caller", 2 * number + 2)
        read = (
            reply and reply.latency_ms,
            interruption and interruption.yield_ms,
            answer and answer.latency_ms,
        )
        errors = [
            math.inf if ours is None else ours - truth for ours, truth in zip(read, truths, strict=True)
        ]
        latencies += errors[::2]
        if truths[1] > 0 or read[1] is not None:  # else both agree that it found the agent in a pause
            yields.append(errors[1])
    return latencies, yields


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


def _row(trial: TimedCall, record: CallRecord, account: Account) -> str:
    columns = [trial.transport, f"{trial.loss:.0%}"]
    for errors in errors_ms(trial, record, account):
        median, p95 = summary(errors)
        measured = np.abs(errors)[np.isfinite(errors)]
        columns += [
            f"{len(measured)} of {len(errors)}",
            f"{median:+.1f}",
            f"{p95:.1f}",
            f"{max(measured, default=math.inf):.0f}",
        ]
    return f"| {' | '.join(columns)} |"


def _print_rows(trials: list[TimedCall]) -> int:
    """Places the calls at once, and returns how often linesim's clock stalled."""
    pipes = [_start_far_end(trial) for trial in trials]
    records = asyncio.run(_measure(trials, [pipe.recv() for pipe in pipes]))
    if not all(pipe.poll(30) for pipe in pipes):
        raise SystemExit(f"Some calls never reached the far end: {[record.stopped for record in records]}")
    for trial, record, pipe in zip(trials, records, pipes, strict=True):
        print(_row(trial, record, pipe.recv()), flush=True)
    return sum(len(record.stalls) for record in records)


def main() -> None:
    parser = argparse.ArgumentParser(description="Measures the error of latency and of the time to yield.")
    parser.add_argument("transports", nargs="*", metavar="TRANSPORT", help=f"any of {', '.join(RATES)} (all)")
    parser.add_argument("--rounds", type=int, default=40, help="rounds in a call, of about 8 s each (40)")
    options = parser.parse_args()
    if unknown := set(options.transports) - set(RATES):
        parser.error(f"{', '.join(sorted(unknown))} is not one of {', '.join(RATES)}")
    trials = [
        TimedCall.drawn(transport, loss, seed, options.rounds)
        for seed, (transport, loss) in enumerate(itertools.product(RATES, LOSSES))
        if transport in (options.transports or RATES)
    ]
    print("| transport | loss | latencies | median | p95 | worst | yields | median | p95 | worst |")
    print("| --- " * 10 + "|")
    starts = range(0, len(trials), _CALLS_AT_ONCE)
    stalls = sum(_print_rows(trials[start : start + _CALLS_AT_ONCE]) for start in starts)
    print(f"linesim's clock stalled {stalls} times in {len(trials)} calls")


if __name__ == "__main__":
    main()

"""A far end that does exactly what a test tells it, and a way to call one."""

import asyncio
import contextlib
import itertools
from collections import deque
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from linesim.audio.edges import trim_silence
from linesim.audio.levels import at_speech_level
from linesim.audio.samples import Audio, silence
from linesim.clock import TICK_S, now, ticker
from linesim.config.model import Config, RunConfig
from linesim.config.project import Project
from linesim.config.secrets import Secrets
from linesim.config.spec import RunSpec
from linesim.judges.evaluator import Evaluator
from linesim.judges.model import ModelJudge
from linesim.line.conditions import Line
from linesim.line.network import Packet
from linesim.media.phone import LocalPhoneFactory
from linesim.record.writer import RunWriter
from linesim.runs.agents import Agent
from linesim.runs.cases import SpokenPlanner
from linesim.runs.modes.suite import SuiteMode
from linesim.runs.plan import RunPlan
from linesim.runs.runner import Runner, Workload
from linesim.runs.runtime import Runtime
from linesim.runs.transcription import Transcriber
from linesim.scenarios.golden import Golden
from linesim.scenarios.load import LoadedGolden
from linesim.speech.engines import DEFAULT_VOICE, DEMO_VOICE, TELEVISION_VOICE, open_voice
from linesim.speech.recognisers import Recognisers
from linesim.transports.connection import Inbound, Target
from linesim.transports.servers import DEMO_ADDRESSES, serve_transports
from linesim.userfiles.validation import Document
from tests.support.phones import FixedPhones

TRANSPORTS = ["sip", "webrtc", "twilio", "telnyx", "plivo", "exotel", "vonage", "jambonz", "pcm"]
STARTED = datetime(2026, 1, 1, tzinfo=UTC)

voice = cache(lambda name=DEFAULT_VOICE: open_voice("piper", name))
VOICES = SimpleNamespace(caller=lambda language: voice(), bystander=lambda language: voice(TELEVISION_VOICE))


@cache
def agent_speech(text):
    return at_speech_level(voice(DEMO_VOICE).say(text))


class FakeRecogniser:
    """A recogniser for tests that are about time and not words."""

    name = "unheard"

    def transcribe(self, audio, **_):
        return "some words"


class KnowingRecogniser:
    """Hears the one of the far end's sentences whose length is nearest, and counts how often it is asked."""

    name = "knowing"

    def __init__(self, *sentences):
        self.asked = 0
        self._lengths = {text: len(trim_silence(agent_speech(text)).at(8000).samples) for text in sentences}

    def transcribe(self, audio, **_):
        self.asked += 1
        length = len(audio.at(8000).samples) - 8000 * 0.35  # A phrase comes with a margin.
        return min(self._lengths, key=lambda text: abs(self._lengths[text] - length))


class FarEnd:
    """One answered call. Between sounds it sends `idle`: silence, low noise, or (None) no packets.

    An ambience, once it is started, plays in a loop under everything.
    """

    def __init__(self, call, idle="silence"):
        self.call, self.idle = call, idle
        self.inbound = Inbound(16_000)
        self._queue, self._ambience = deque(), None
        self._noise = np.random.default_rng(0)

    async def answer(self):
        await self.call.open(self.inbound)
        self._codec = self.call.wire.codec
        self._encoder = self._codec.encoder()
        ticker().add(self)

    async def play(self, audio):
        self._queue.extend(self._packets(audio))
        while self._queue and not self.inbound.ended.is_set():
            await asyncio.sleep(TICK_S)

    async def say(self, text):
        await self.play(agent_speech(text))

    def start_ambience(self, audio):
        self._ambience = itertools.cycle(self._packets(audio))

    def _packets(self, audio):
        size, samples = self._codec.packet_samples, audio.at(self._codec.rate).samples
        return np.pad(samples, (0, -len(samples) % size)).reshape(-1, size)

    def hush(self):
        """Breaks off whatever is playing."""
        self._queue.clear()

    async def caller_starts(self):
        self._last_sound()
        while self._last_sound() is None:
            await asyncio.sleep(TICK_S)

    async def pause_after_caller(self, seconds):
        """Returns that long after the caller's last sound, on a line with no noise."""
        last = None
        while last is None or now() < last + seconds:
            await asyncio.sleep(TICK_S / 4)
            last = self._last_sound() or last

    def _last_sound(self):
        track = self.inbound.track
        start = track.taken
        loud = np.flatnonzero(np.abs(track.take(track.position(now() - 0.06))[0]) > 0.006)
        return track.moment(start + loud[-1]) if len(loud) else None

    def tick(self, due):
        size = self._codec.packet_samples
        if self._queue:
            samples = self._queue.popleft()
        elif self.idle == "noise":
            samples = self._noise.normal(0, 10 ** (-52 / 20), size).astype(np.float32)
        elif self.idle == "silence":
            samples = silence(size)
        else:
            return
        if self._ambience is not None:
            samples = samples + next(self._ambience)
        self.call.send(Packet(self._encoder.encode(samples)[0], self._codec))

    def prepare(self):
        pass

    def failed(self, error):
        raise error


@contextlib.asynccontextmanager
async def _serving(transport, on_call):
    if isinstance(transport, str):
        async with serve_transports("127.0.0.1", {DEMO_ADDRESSES[transport][0]: 0}, on_call) as addresses:
            yield Target(addresses[transport], "")
    else:
        async with transport.serve(on_call) as target:
            yield target


@contextlib.asynccontextmanager
async def answering(behave, idle="silence", transport="sip"):
    """Yields a `Target`. `behave(far_end)` runs for each call, which is hung up if it returns "hang up".

    `transport` is one of `TRANSPORTS`, or a `StandIn`.
    """
    tasks = []

    async def take(call):
        far = FarEnd(call, idle)
        try:
            await far.answer()
            if await behave(far) != "hang up":
                await far.inbound.ended.wait()
        finally:
            ticker().remove(far)
            await call.close()

    def on_call(call):
        tasks.append(asyncio.create_task(take(call)))

    async with _serving(transport, on_call) as target:
        try:
            yield target
        finally:
            for task in tasks:
                task.cancel()
            ends = await asyncio.gather(*tasks, return_exceptions=True)
    assert not [end for end in ends if isinstance(end, Exception)], ends


def project_of(config=None, **settings):
    config = config or Config(run=RunConfig(log_timeout_ms=2000, **settings))
    return Project(Path(), config, Secrets({}), Document(Path(), {}, {}))


def planner_of(agent, project=None):
    plan = RunPlan(project or project_of(), RunSpec(voice=True))
    return SpokenPlanner(plan, {agent.name: agent}, VOICES)


def case_of(target, golden, line=None, log=None, seed=0, name="far"):
    loaded = LoadedGolden(
        Golden.model_validate({"name": "test", **golden}), Document(Path("test.yaml"), {}, {}), ()
    )
    (case,) = planner_of(Agent(name, target, log), project_of(seed=seed)).cases(
        [loaded], lines=[line or Line()]
    )
    return case


def runner_of(folder, listener=None, on_event=lambda event: None, project=None, plan=None, phones=None):
    """A runner whose phones are on the test's own event loop, and which is ready for `place`."""
    plan = plan or RunPlan(project or project_of(), RunSpec(voice=True))
    runner = Runner(plan, Runtime(), on_event, run_id=Path(folder).name, folder=Path(folder))
    runner.evaluator = Evaluator(ModelJudge(None))
    recognisers = listener if isinstance(listener, Recognisers) else Recognisers(listener or FakeRecogniser())
    runner.media = FixedPhones(phones or LocalPhoneFactory()), Transcriber(recognisers, None)
    runner.store.create()
    runner.writer = RunWriter(plan.new_run(runner.run_id), runner.store)
    return runner


async def place(case, runner):
    """Places one call, and leaves no run.json."""
    return await runner.conclude(await runner.dial(case))


async def run_cases(cases, runner):
    """Places the calls one at a time as a whole run, and returns it."""
    runner.workload = Workload(cases, 1, total=len(cases), required=[case.key for case in cases])
    return await runner.run(SuiteMode(runner.plan))


async def call(folder, behave, golden, *, line=None, idle="silence", listener=None, seed=0, transport="sip"):
    async with answering(behave, idle, transport) as target:
        return await place(case_of(target, golden, line, seed=seed), runner_of(folder, listener))


def tone(seconds, *hertz, level=0.1):
    times = np.arange(round(seconds * 8000)) / 8000
    return Audio(sum(level * np.sin(2 * np.pi * f * times) for f in hertz).astype(np.float32), 8000)


def verdicts(record, judge):
    return [check.verdict for check in record.checks if check.judge == judge]

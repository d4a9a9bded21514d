"""Places short calls to the demo agent with a fault of its voice, and says whether the fault's own judge broke."""

from functools import cache
from typing import NamedTuple

from linesim.config.secrets import Secrets
from linesim.demo.server import serve_demo_agent
from linesim.judges.evaluator import apply_rules
from linesim.scenarios.voice import FAULT_KINDS
from linesim.speech.engines import DEMO_VOICE
from linesim.transports.agent_log.sources import open_log
from linesim.transports.connection import Target
from linesim.transports.servers import DEMO_ADDRESSES
from tests.support import virtual
from tests.support.far_end import case_of, place, runner_of, voice
from tests.support.recognition import RECOGNISER, caching_recognisers


class OwnJudge(NamedTuple):
    """The judge that a fault should break, and the kind of finding or the cause of the stop that it should give."""

    judge: str
    kind: str | None = None


OWN_JUDGES = {
    "gaps": OwnJudge("audio", "gaps"),
    "faint": OwnJudge("audio", "faint"),
    "overdriven": OwnJudge("audio", "clipping"),
    "plays-slow": OwnJudge("audio", "sample_rate"),
    "plays-fast": OwnJudge("audio", "sample_rate"),
    "clicks": OwnJudge("audio", "noise"),
    "noise-bursts": OwnJudge("audio", "noise"),
    "static": OwnJudge("audio", "noise"),
    "interleaved": OwnJudge("audio", "two_voices"),
    "overlaid": OwnJudge("audio", "two_voices"),
    "cut-start": OwnJudge("audio", "cut_off"),
    "cut-end": OwnJudge("audio", "cut_off"),
    "says-twice": OwnJudge("delivery", "repeated"),
    "loops": OwnJudge("delivery", "loop"),
    "same-reply": OwnJudge("delivery", "repeated"),
    "markup": OwnJudge("delivery", "markup"),
    "wrong-language": OwnJudge("language"),
    "hold-music": OwnJudge("completed", "on_hold"),
    "hold-silence": OwnJudge("completed", "on_hold"),
    "repeats-tool": OwnJudge("tools"),
}

QUESTIONS = (
    "What time do you close tonight?",
    "I would like to book a table.",
    "Hello, can you help me?",
    "I want to place an order.",
)
GIFT_CARD = {
    "input": ["I would like a gift card.", "Yes, please.", "Thank you very much."],
    "expect": {"tools": [{"name": "sell_gift_card", "times": 1}]},
}
# With any other fault the agent's log is withheld, so that the judges have only the audio.
_WITH_LOG = ("cut-start", "cut-end", "repeats-tool")


class _CachingVoice:
    name = DEMO_VOICE
    say = staticmethod(cache(lambda text: voice(DEMO_VOICE).say(text)))


def golden_for(name, seed):
    """Return the shortest golden that shows the fault. The seed chooses its questions."""
    if name == "repeats-tool":
        return GIFT_CARD
    count = 3 if name == "same-reply" else 1
    return {"input": [QUESTIONS[(seed + index) % len(QUESTIONS)] for index in range(count)]}


def call_demo(folder, golden, fault=None, transport="sip", seed=0):
    """Place one call on injected time, with real speech and real recognisers, and return its judged record."""

    async def scenario():
        ports, faults = {DEMO_ADDRESSES[transport][0]: 0}, [fault] if fault else []
        agent = serve_demo_agent(
            "127.0.0.1", ports, folder / "logs", faults, _CachingVoice(), RECOGNISER, seed
        )
        async with agent as served:
            has_log = fault is None or fault.partition("=")[0] in _WITH_LOG
            log = open_log(served.log, folder, Secrets({})) if has_log else None
            case = case_of(Target(served.addresses[transport], ""), golden, log=log, seed=seed)
            return await place(case, runner_of(folder / "run", caching_recognisers()))

    return virtual.run(scenario())


def breaks(record, own):
    """Return whether the judge broke, and would still break if it looked for this kind of fault alone."""
    if own.judge == "completed" and (record.stopped is None or record.stopped.cause != own.kind):
        return False
    if own.kind in FAULT_KINDS.get(own.judge, ()):
        record = record.model_copy(deep=True)
        only = {kind: kind == own.kind for kind in FAULT_KINDS[own.judge]}
        expect = record.golden.expect.model_copy(update={own.judge: only})
        record.golden = record.golden.model_copy(update={"expect": expect})
        apply_rules(record)
    return any(check.judge == own.judge and check.verdict == "broken" for check in record.checks)

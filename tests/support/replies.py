"""Judges the audio of one reply as a run would, without placing a call."""

import asyncio

import numpy as np

from linesim.audio.files import StereoWriter
from linesim.audio.samples import Audio
from linesim.caller.turns import interleave
from linesim.judges.alignment import match_log_to_turns
from linesim.judges.evaluator import Evaluator
from linesim.judges.model import ModelJudge
from linesim.line.codecs import CODECS
from linesim.record.call import CallRecord
from linesim.record.turn import Turn
from linesim.runs.transcription import detect_speech
from linesim.scenarios.golden import Golden
from linesim.transports.agent_log.parse import log_from_events
from tests.support.far_end import STARTED
from tests.support.records import END, heard, said

REPLY_AT_S = 3


def recorded_reply(recording, audio, text="Some words.", *, codec="pcmu", expect=None, logged=None, **facts):
    """Write the recording, and return its unjudged record. A `text` of None is a sound with no words in it."""
    codec = CODECS[codec]
    samples = np.pad(audio.at(codec.rate).samples.clip(-1, 1), (REPLY_AT_S * codec.rate, 2 * codec.rate))
    payloads = codec.encoder().encode(samples[: len(samples) - len(samples) % codec.packet_samples])
    received = Audio(np.concatenate(list(map(codec.decoder().decode, payloads))), codec.rate)
    writer = StereoWriter(recording, received.rate)
    writer.write(np.zeros_like(received.samples), received.samples)
    writer.close()
    golden = Golden.model_validate(
        {"name": "a", "input": ["Hello."], "greeting": False, "expect": expect or {}}
    )
    record = CallRecord(
        id="a", name="a", agent="a", seed=0, iteration=1, started=STARTED, golden=golden, **facts
    )
    record.answered_ms, record.duration_ms, record.ended_by = 0, round(received.duration_s * 1000), "caller"
    record.speech = detect_speech(record, recording)
    question = Turn(speaker="caller", kind="say", step=1, start_ms=1000, end_ms=2000, text="Hello.")
    record.turns = interleave([question], [] if text is None else record.speech)
    for turn in record.turns_of("agent"):
        turn.text = text
    if logged is not None:
        record.log = log_from_events([heard("Hello."), said(logged), END])
        match_log_to_turns(record)
    return record


def judge(record, recording):
    asyncio.run(Evaluator(ModelJudge(None)).judge(record, recording))
    return record

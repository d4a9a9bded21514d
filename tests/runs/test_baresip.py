"""A whole judged call, in real time, to a softphone that we did not write."""

import asyncio

import numpy as np
import soundfile

from linesim.transports.connection import Target
from tests.support.baresip import baresip
from tests.support.far_end import case_of, place, runner_of
from tests.support.outside import human_speech
from tests.support.recognition import caching_recognisers


def test_a_call_completes_and_the_human_speech_that_it_plays_is_transcribed(tmp_path):
    greeting, reply = (
        soundfile.read(human_speech(name))[0] for name in ("hello-world", "please-try-call-later")
    )
    pause = np.zeros(8000)
    soundfile.write(
        tmp_path / "plays.wav", np.concatenate([pause, greeting, *[pause] * 7, reply, *[pause] * 60]), 8000
    )
    with baresip(tmp_path, plays=tmp_path / "plays.wav") as peer:
        case = case_of(Target(peer.address, ""), {"input": ["Hello?"]})
        record = asyncio.run(place(case, runner_of(tmp_path / "run", caching_recognisers())))
    assert (record.stopped, record.ended_by) == (None, "caller")
    assert "hello" in record.turn("agent", 0).text.lower()
    assert "your call" in record.turn("agent", 1).text.lower()

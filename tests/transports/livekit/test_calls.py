"""Whole calls through the stand-in, on injected time."""

from tests.support import virtual
from tests.support.far_end import call
from tests.support.stand_ins.livekit import LiveKit

QUESTION = "What time do you close?"


def test_an_agent_that_sends_no_audio_gets_advice_about_its_track(tmp_path):
    async def behave(far):
        pass

    record = virtual.run(call(tmp_path, behave, {"input": [QUESTION]}, idle=None, transport=LiveKit()))
    assert (record.verdict, record.stopped.cause) == ("not_judged", "no_media")
    assert record.stopped.reason.endswith("publishes an audio track, and that its audio output is enabled")

import asyncio

import numpy as np
import pytest

from linesim.audio.samples import silence
from linesim.caller.synthesis import key_tones
from linesim.demo.media import DtmfDetector, KeyCollector
from linesim.transports.connection import DIGITS
from tests.demo.phone import RATE, television
from tests.support.virtual import run


def detected_keys(samples):
    reader = DtmfDetector(RATE)
    return "".join(reader.feed(block) for block in np.array_split(samples, len(samples) // 470))


@pytest.mark.parametrize("offset", [0, 37])
def test_every_key_is_read_once_over_the_television(offset):
    tones = np.concatenate([silence(offset), key_tones(DIGITS + "1100").at(RATE).samples])
    assert detected_keys(tones + television(12)[: len(tones)]) == DIGITS + "1100"


def test_a_lost_packet_does_not_double_a_key():
    tones = key_tones("5").at(RATE).samples
    tones[320:480] = 0
    assert detected_keys(tones) == "5"


def test_speech_presses_no_key():
    assert detected_keys(television(0)) == ""


def test_an_entry_ends_with_a_hash_or_a_pause():
    async def scenario():
        keypad = KeyCollector()
        assert keypad.feed("12#3") == ["12#"]
        await asyncio.sleep(2)
        assert keypad.feed("4") == []
        await asyncio.sleep(3)
        assert keypad.feed("") == ["34"]

    run(scenario())

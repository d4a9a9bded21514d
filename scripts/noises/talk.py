"""Scenes of speech, in a voice that is neither party's."""

import av
import numpy as np
import soxr

from linesim.audio.samples import SPEECH_RATE as RATE
from linesim.speech.engines import TELEVISION_VOICE, open_voice
from noises.crockery import CUP, PLATE, SPOON, clatter
from noises.sound import LOOP_S, Draws, Sound, at, faded, filtered, hiss, in_room, scattered

BULLETIN = (
    "The main stories this evening.",
    "Engineers say the northern railway bridge will stay shut until the end of March.",
    "The council has approved plans for 300 new homes beside the old harbour.",
    "Shares fell sharply in early trading as investors waited for word on interest rates.",
    "And scientists tracking whales off the coast have counted more calves than ever before.",
    "A painting found in a farmhouse attic has been returned to the national gallery.",
    "Drivers are warned of long delays on the coast road while repairs continue.",
    "In sport, the champions came from behind to win by 3 goals to 1.",
    "Their manager called it the finest performance of the season.",
    "Now the weather, and a band of heavy rain is moving in from the west.",
    "Winds could reach 60 miles an hour over the hills.",
    "The south stays mostly dry and bright with highs of 14 degrees.",
    "We will have more on all those stories after the break.",
)
CHAT = (
    "Oh, she never told me that they were moving house!",
    "Well, we walked all along the river, and then it poured.",
    "Have you tried the lemon cake? It's really rather good.",
    "I just thought, why should I always be the one who goes?",
    "His brother plays the cello, apparently, and quite badly.",
    "Honestly, you should have seen the garden afterwards.",
)
_PAUSE_S = 0.16
_PITCHES = np.geomspace(0.62, 1.22, 14)  # a talker for each, from a man's voice to a girl's


def _said(sentences: tuple[str, ...]) -> list[Sound]:
    voice = open_voice("piper", TELEVISION_VOICE)
    return [faded(voice.say(sentence).samples.astype(np.float64), 0.005) for sentence in sentences]


def television(_: Draws) -> Sound:
    """A newsreader. Half a pause stands at each end, so the loop joins in silence."""
    return np.concatenate([np.pad(sound, round(_PAUSE_S * RATE / 2)) for sound in _said(BULLETIN)])


def babble(draws: Draws) -> Sound:
    """A full cafe, in which no table is near enough to follow."""
    chat = _said(CHAT)
    crowd = np.sum([_talker(draws, chat, pitch) for pitch in _PITCHES], axis=0)
    crockery = in_room(draws, clatter(draws, (CUP, PLATE, SPOON), 17), 0.7, -3)
    return at(0, crowd) + at(-13, crockery) + at(-22, hiss(draws, 60, 500, order=1))


def _talker(draws: Draws, chat: list[Sound], pitch: float) -> Sound:
    """Speaks in scraps of the sentences, so that no two talkers say the same thing."""
    speech = _shifted(np.concatenate(chat), pitch, tempo=draws.uniform(0.9, 1.15))
    scraps, elapsed_s, first_s = [], 0.0, draws.uniform(0, LOOP_S)
    while elapsed_s < LOOP_S - 0.5:
        length = round(draws.uniform(0.4, 1) * RATE)
        start = draws.integers(len(speech) - length)
        scraps.append((first_s + elapsed_s, faded(speech[start : start + length], 0.04)))
        elapsed_s += length / RATE + (draws.uniform(0.3, 1.2) if draws.random() < 0.25 else -0.04)
    heard = in_room(draws, filtered(scattered(scraps), 90, draws.uniform(2500, 6000), order=1), 0.7, 0)
    return at(draws.uniform(-5, 0), heard)


def _shifted(speech: Sound, pitch: float, tempo: float) -> Sound:
    """Resampling moves the pitch and the formants; FFmpeg's atempo then sets the pace."""
    moved = soxr.resample(speech, RATE * pitch, RATE)
    frame = av.AudioFrame.from_ndarray(moved[np.newaxis], "dbl", "mono")
    frame.sample_rate = RATE
    graph = av.filter.Graph()
    source = graph.add_abuffer(sample_rate=RATE, format="dbl", layout="mono")
    graph.link_nodes(source, graph.add("atempo", str(tempo / pitch)), graph.add("abuffersink")).configure()
    graph.set_audio_frame_size(2 * len(speech))  # all of it in one frame
    graph.push(frame)
    graph.push(None)
    paced = graph.pull()
    assert isinstance(paced, av.AudioFrame)
    return paced.to_ndarray()[0].astype(np.float64)

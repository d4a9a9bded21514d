"""Scenes without speech."""

import numpy as np

from linesim.audio.samples import SPEECH_RATE as RATE
from noises.crockery import LID, PAN, PLATE, SPOON, clatter
from noises.sound import (
    LENGTH,
    LOOP_S,
    Draws,
    Sound,
    at,
    faded,
    filtered,
    harmonics,
    hiss,
    in_room,
    scattered,
    struck,
    times,
    wander,
)

_SOUND_M_PER_S = 343
_PASS_S = 9


def white(draws: Draws) -> Sound:
    return draws.normal(size=LENGTH)


def street(draws: Draws) -> Sound:
    """On the pavement of a busy road."""
    starts_s = (np.arange(7) + draws.uniform(-0.1, 0.1, 7)) * LOOP_S / 7
    traffic = scattered([(start_s, _passing(draws)) for start_s in starts_s])
    idling = _engine(draws, 27 * (1 + 0.006 * wander(draws, 1)), roll_off=0.8)
    horns = scattered([(5.9, _horn(draws, 0.5)), (16.0, _horn(draws, 0.16)), (16.27, _horn(draws, 0.35))])
    near = at(0, traffic) + at(-14, idling) + at(-15, _steps(draws)) + at(-14, hiss(draws, 50, 700, order=1))
    return in_room(draws, near, 0.4, -12) + at(-16, in_room(draws, horns, 1.2, -2))


def _passing(draws: Draws) -> Sound:
    """Each sample arrives after its own distance, which is all that the Doppler effect is."""
    sent_s, nearest_m = times(_PASS_S), draws.uniform(5, 8)
    distance_m = np.hypot(nearest_m, draws.uniform(12, 17) * (sent_s - _PASS_S / 2))
    engine = _engine(draws, np.full(len(sent_s), draws.uniform(65, 115)), roll_off=0.7)
    far = at(0, hiss(draws, 600, 1300, _PASS_S)) + at(draws.uniform(-5, -1), engine)
    spray = at(-6, hiss(draws, 1500, 4000, _PASS_S)) * nearest_m / distance_m  # heard only from close by
    sound = (far + spray) * nearest_m / distance_m
    return faded(np.interp(sent_s, sent_s + distance_m / _SOUND_M_PER_S, sound, left=0), 1.5)


def _engine(draws: Draws, firing_hz: Sound, roll_off: float) -> Sound:
    """Orders of the firing rate, and weaker half orders from cylinders that are not quite alike."""
    orders = np.arange(1, 1600 / firing_hz.mean(), 0.5).tolist()
    strengths = {n: draws.uniform(0.4, 1) * n**-roll_off * (0.3 if n % 1 else 1) for n in orders}
    return harmonics(firing_hz, strengths, draws)


def _horn(draws: Draws, seconds: float) -> Sound:
    """Two notes, a third apart."""
    strengths = {float(n): 1 / n for n in range(1, 8)}
    low, high = (harmonics(np.full(round(seconds * RATE), hertz), strengths, draws) for hertz in (415, 510))
    return faded(low + high, 0.015)


def _steps(draws: Draws) -> Sound:
    """Two people walk by, heel and then toe."""
    events = []
    for first_s, stride_s in ((1, 0.54), (13, 0.48)):
        for step, nearness in enumerate(np.hanning(20)[1:-1]):
            heel_s = first_s + step * stride_s + draws.normal(0, 0.01)
            for after_s, force in ((0, 1), (0.09, 0.4)):
                knock = hiss(draws, 500, 2800, 0.08) * np.exp(-times(0.08) / 0.009)
                events.append((heel_s + after_s, nearness * force * knock))
    return scattered(events)


def car(draws: Draws) -> Sound:
    """In the cabin, at speed."""
    rumble = hiss(draws, 70, 260) * (1 + 0.15 * wander(draws, 5)) + 0.1 * hiss(draws, 650, 1000)
    revs = 1 + 0.13 * np.sin(2 * np.pi * times() / LOOP_S) + 0.025 * wander(draws, 0.25)
    engine = filtered(_engine(draws, 88 * revs, roll_off=0.9), 120, 700)
    wind = hiss(draws, 500, 1800, order=1) * np.exp(0.3 * wander(draws, 0.7))
    return at(0, rumble) + at(-3, engine) + at(-11, wind) + at(-14, _indicator(draws))


def _indicator(draws: Draws) -> Sound:
    """A relay that closes and opens 85 times a minute, before each of two turns."""
    tick, tock = (struck(draws, hertz * np.array([1, 1.47, 2.1]), 0.006) for hertz in (1900, 1400))
    clicks = [(first_s + n * 30 / 85, n) for first_s in (3, 15) for n in range(14)]
    return scattered([(start_s, 0.8 * tock if n % 2 else tick) for start_s, n in clicks])


def kitchen(draws: Draws) -> Sound:
    """Someone cooks while another washes up."""
    tap_open = np.clip(0.7 + 3 * np.sin(4 * np.pi * times() / LOOP_S), 0.15, 1)
    steady = (
        at(-3, _water(draws) * tap_open) + at(-8, _fan(draws)) + at(-7, _sizzle(draws) * (1.5 - tap_open))
    )
    things = clatter(draws, (PLATE, PAN, SPOON, PLATE, LID), 25)
    return in_room(draws, steady + at(-2, things), 0.35, -8)


def _water(draws: Draws) -> Sound:
    """Splashes, and bubbles: each rings at a pitch that rises as it nears the surface."""
    bubbles = []
    for start_s in draws.uniform(0, LOOP_S, 150 * LOOP_S):
        hertz = 500 * 8 ** draws.random()
        age = times(60 / hertz) * hertz / 12  # in time constants
        ringing = np.exp(-age) * np.sin(2 * np.pi * 12 * age * (1 + 0.04 * age))
        bubbles.append((start_s, draws.random() ** 2 * ringing))
    splashing = hiss(draws, 900, 5000, order=1) * np.exp(0.3 * wander(draws, 25))
    return at(0, scattered(bubbles)) + at(-2, splashing)


def _fan(draws: Draws) -> Sound:
    blades = harmonics(np.full(LENGTH, 165.0), {float(n): 1 / n for n in range(1, 7)}, draws)
    return at(0, hiss(draws, 120, 700)) + at(-5, blades)


def _sizzle(draws: Draws) -> Sound:
    """Hundreds of tiny bursts a second, of which a few are loud."""
    pops = (
        (draws.random(LENGTH) < 400 / RATE) * draws.lognormal(0, 0.8, LENGTH) * draws.choice((-1, 1), LENGTH)
    )
    return filtered(pops, 2000, 6000) + 0.08 * hiss(draws, 2500, 6000)

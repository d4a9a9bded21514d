"""Makes linesim/line/noises/television.ogg: a newsreader, in a voice that is neither party's.

Run it from the checkout with `.venv/bin/python scripts/make_television.py`. It takes a minute or two.
"""

from pathlib import Path

import numpy as np
import soundfile
from scipy.ndimage import uniform_filter1d
from scipy.signal import butter, fftconvolve, sosfilt
from scipy.signal.windows import gaussian

from linesim.audio.levels import SPEECH_DBOV, gain, level_dbov
from linesim.audio.samples import SPEECH_RATE, Samples, silence
from linesim.speech.engines import TELEVISION_VOICE, open_voice

TARGET = Path(__file__).parents[1] / "linesim" / "line" / "noises" / "television.ogg"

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
PAUSE_S = 0.16
TELEPHONE_BAND_HZ = (300, 3400)
RIDE_S = 0.35
RIDE_PASSES = 4
FADE = SPEECH_RATE // 200


def read_out() -> Samples:
    """Half a pause stands at each end, so the loop joins in silence."""
    voice = open_voice("piper", TELEVISION_VOICE)
    half_pause = silence(round(PAUSE_S * SPEECH_RATE / 2))
    parts = []
    for sentence in BULLETIN:
        samples = voice.say(sentence).samples
        from_edge = np.minimum(np.arange(len(samples)), np.arange(len(samples))[::-1])
        parts += [half_pause, samples * np.minimum(from_edge / FADE, 1).astype(np.float32), half_pause]
    return np.concatenate(parts)


def telephone_power(samples: Samples) -> Samples:
    return sosfilt(butter(8, TELEPHONE_BAND_HZ, "bandpass", fs=SPEECH_RATE, output="sos"), samples) ** 2


def compressed(samples: Samples) -> Samples:
    """Rides the gain slowly, as a broadcaster does, on what a telephone will let through."""
    reach = round(4 * RIDE_S * SPEECH_RATE)
    window = gaussian(2 * reach + 1, RIDE_S * SPEECH_RATE)
    for _ in range(RIDE_PASSES):
        power = fftconvolve(np.pad(telephone_power(samples), reach, "wrap"), window, "valid")
        samples = (samples * np.sqrt(power.mean() / power)).astype(np.float32)
    return samples * gain(SPEECH_DBOV - level_dbov(samples))


def main() -> None:
    soundfile.write(TARGET, compressed(read_out()), SPEECH_RATE, subtype="VORBIS", compression_level=0.85)
    written, _ = soundfile.read(TARGET, dtype="float32")
    power = telephone_power(written)
    swing_db = 10 * np.log10(uniform_filter1d(power, 3 * SPEECH_RATE, mode="wrap") / power.mean())
    print(
        f"{TARGET.name}: {len(written) / SPEECH_RATE:.1f} s, {TARGET.stat().st_size / 1000:.0f} KB; "
        f"any 3 s is within {swing_db.min():+.2f} to {swing_db.max():+.2f} dB of the whole"
    )


if __name__ == "__main__":
    main()

"""Measures the share of a caller's speech that the clips of `runs promote` cover, in calls made of human speech.

python -m benchmarks.promotion [CALLS] [SEED]

It needs Debian's asterisk-core-sounds-{en,es,fr}-wav and pocketsphinx-testdata. The recogniser hears no words, since
a clip must not depend on it. Speech is each 10 ms of a caller's clean recording within 30 dB of its loudest.
"""

import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile

from linesim.audio.files import read_audio
from linesim.audio.levels import at_speech_level, envelope_dbov, gain
from linesim.audio.samples import Audio, Samples
from linesim.line import acoustics
from linesim.results.promotion.recordings import StereoRecording
from linesim.results.promotion.steps import CLIP_MARGIN_MS
from linesim.transcripts.overlaps import caller_turns

RATE, FRAME = 8000, 80
ASTERISK, SPHINX = Path("/usr/share/asterisk/sounds"), Path("/usr/share/pocketsphinx/test/data")


@dataclass(frozen=True)
class Condition:
    """How the caller's channel differs from a clean one."""

    name: str
    levels_db: tuple[float, float] = (0, 0)
    noise: str | None = None
    snr_db: float = 0
    echo_db: float | None = None


CONDITIONS = (
    Condition("clean"),
    Condition("30 dB too soft", (-30, -30)),
    Condition("turns of 0 to -30 dB", (-30, 0)),
    Condition("white noise, 10 dB SNR", noise="white", snr_db=10),
    Condition("street, 15 dB SNR", noise="street", snr_db=15),
    Condition("the agent's echo at -20 dB", echo_db=-20),
)


class Deaf:
    """A recogniser that hears no words."""

    name = "deaf"

    def transcribe(self, audio: Audio, **_: object) -> str:
        return ""


def speech_of(file: Path) -> Samples:
    return at_speech_level(read_audio(file, RATE)).samples


def make_call(condition: Condition, draws: np.random.Generator) -> tuple[Samples, np.ndarray]:
    """Return a stereo call, and a flag for each frame of the caller's speech. Half the turns overlap the agent."""
    prompts = sorted(
        each for each in (ASTERISK / "en").glob("vm-*.wav") if 40_000 < each.stat().st_size < 120_000
    )
    callers = [
        sorted(SPHINX.glob("librivox/*.wav")) + sorted(SPHINX.glob("cards/*.wav")),
        sorted(ASTERISK.glob("[ef][sr]_*/digits/?.wav")),
        sorted(ASTERISK.glob("[ef][sr]_*/vm-*.wav")),
    ]
    call, is_speech, at = np.zeros((RATE * 200, 2), np.float32), np.zeros(20_000, bool), RATE // 2
    for turn in range(6):
        agent, files = speech_of(prompts[draws.integers(len(prompts))]), callers[turn % 3]
        said = speech_of(files[draws.integers(len(files))])
        call[at : at + len(agent), 1] = agent
        start = (at + (len(agent) // 2 if turn % 2 else len(agent) + RATE // 2)) // FRAME
        call[start * FRAME : start * FRAME + len(said), 0] = said * gain(draws.uniform(*condition.levels_db))
        levels = envelope_dbov(said, FRAME)
        is_speech[start : start + len(levels)] = levels > levels.max() - 30
        at = max(at + len(agent), start * FRAME + len(said)) + RATE
    call = call[:at]
    if condition.noise is not None:
        noise = np.resize(
            read_audio(Path(acoustics.__file__).parent / f"noises/{condition.noise}.ogg", RATE).samples, at
        )
        call[:, 0] += noise / noise.std() * gain(-26 - condition.snr_db)
    if condition.echo_db is not None:
        call[:, 0] += np.roll(call[:, 1], RATE // 7) * gain(condition.echo_db)
    return call, is_speech


def main(calls: str = "4", seed: str = "0") -> None:
    print("| caller's channel | speech | covered | clips with none of it |\n| --- | --- | --- | --- |")
    for condition in CONDITIONS:
        draws, spoken, covered, clips, empty = np.random.default_rng(int(seed)), 0, 0, 0, 0
        for _ in range(int(calls)):
            call, is_speech = make_call(condition, draws)
            with tempfile.TemporaryDirectory() as folder:
                soundfile.write(file := Path(folder, "call.wav"), call, RATE)
                utterances = StereoRecording(file).transcribe("left", Deaf(), "en")
            in_clip = np.zeros_like(is_speech)
            for turn in caller_turns(utterances):
                start = max((turn.parts[0].start_ms or 0) - CLIP_MARGIN_MS, 0) // 10
                end = ((turn.parts[-1].end_ms or 0) + CLIP_MARGIN_MS) // 10
                in_clip[start:end] = True
                clips, empty = clips + 1, empty + (not is_speech[start:end].any())
            spoken, covered = spoken + is_speech.sum(), covered + (is_speech & in_clip).sum()
        print(
            f"| {condition.name} | {spoken / 100:.0f} s | {covered / spoken:.1%} | {empty} of {clips} |",
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])

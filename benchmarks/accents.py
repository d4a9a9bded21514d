"""Chooses the voices of the set `accents`: Kokoro's voices of other languages whose English is understood.

    python -m benchmarks.accents [--voices NAME ...]

Each voice reads each line at its usual pace, through a clean G.711 line. The line is understood if one of the
recognisers of the check before dialling hears all of its values and negations, and four words in five. A voice passes
if nine lines in ten are understood. Of each language, the passing voice with the fewest word errors on the first
lines is checked on the others, and is offered if it passes again. A model wrote the lines, and the threshold was
fixed before any voice read them. `--voices` measures the given voices on the first lines alone.
"""

import argparse
import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from linesim.judges.losses import HeardLineAlignment
from linesim.language.words import word_errors
from linesim.line.conditions import Line
from linesim.line.degrade import degrade_audio, offline_plan
from linesim.line.seeding import SeededRandom
from linesim.speech.engines import Recogniser, open_voice
from linesim.speech.recognisers import open_recognisers
from linesim.speech.voice_sets import voice_language

PASSING_SHARE = 0.9
CANDIDATES = (
    *("ef_dora", "em_alex", "em_santa", "ff_siwis", "hf_alpha", "if_sara"),
    *("jf_alpha", "jf_gongitsune", "jf_nezumi", "pf_dora", "zf_xiaoxiao"),
)
FIRST_LINES = """\
I need a table for six.
Is Thursday at 3:30 free?
No, I didn't order that.
The last digits are 4 7 1 9.
Could you cancel my booking?
It cost $58.
My daughter has a fever.
We land on March 13th.
Please send a new card.
Which branch is open late?
""".splitlines()
OTHER_LINES = """\
I'd like to see a dentist.
Make it 15 people instead.
That isn't my address.
Can I pay by phone?
The code is 8 2 6 0.
Tuesday morning works for me.
The parcel never arrived.
Let me speak to a manager.
I was charged $40 twice.
Do you have anything earlier?
We'll stay for three nights.
I can't log in.
She was born in 1987.
The heating has stopped working.
Move it to 11:15.
How much is the deposit?
Don't renew the policy.
I live on the ninth floor.
Yes, that's the right one.
My flight leaves on June 2nd.
""".splitlines()


@dataclass(frozen=True)
class Score:
    """How well one voice's reading of some lines was understood."""

    voice: str
    lines: int
    understood: int
    word_errors: int
    words: int

    @property
    def passes(self) -> bool:
        return self.understood >= PASSING_SHARE * self.lines

    def __str__(self) -> str:
        counts = f"{self.understood}/{self.lines} lines, {self.word_errors}/{self.words} words wrong"
        return f"{self.voice:14} {counts}: {'passes' if self.passes else 'fails'}"


def measure(name: str, lines: Sequence[str], recognisers: Sequence[Recogniser]) -> Score:
    voice, understood, errors, words = open_voice(name=name), 0, 0, 0
    for line in lines:
        audio, _ = degrade_audio(voice.say(line), offline_plan(Line(), SeededRandom(0)), line)
        attempts = []
        for recogniser in recognisers:
            heard = recogniser.transcribe(audio)
            is_missed = not HeardLineAlignment(line, heard, [], True, "en").is_understood
            attempts.append((is_missed, word_errors(line, heard), heard))
            if not is_missed:
                break
        is_missed, (wrong, count), heard = min(attempts)
        understood, errors, words = understood + (not is_missed), errors + wrong, words + count
        if is_missed:
            print(f'    "{line}" was heard as "{heard}"')
    print(score := Score(name, len(lines), understood, errors, words), flush=True)
    return score


def choose_accents(recognisers: Sequence[Recogniser]) -> list[str]:
    chosen = []
    for _, names in itertools.groupby(CANDIDATES, voice_language):
        scores = [measure(name, FIRST_LINES, recognisers) for name in names]
        if passing := [score for score in scores if score.passes]:
            best = min(passing, key=lambda score: (score.word_errors, -score.understood))
            if measure(best.voice, OTHER_LINES, recognisers).passes:
                chosen.append(best.voice)
    return chosen


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--voices", nargs="+", metavar="NAME")
    options, opened = parser.parse_args(), open_recognisers()
    recognisers = [*opened.others("en"), opened.first]
    if options.voices:
        for name in options.voices:
            measure(name, FIRST_LINES, recognisers)
    else:
        print("accents:", *choose_accents(recognisers))


if __name__ == "__main__":
    main()

"""Measures how many hard lines of the caller are understood, in the telephone band and with no noise.

    python benchmarks/caller_speech.py

A line is understood if a listener hears all of its values and negations, and half of its words. The check before
dialling chooses a pace and a voice with the default recognisers, so a larger one that has no part in that choice
listens too. The lines were written by a model, and the reader was not tuned on them.
"""

from collections import Counter
from functools import partial

from linesim.audio.samples import Audio
from linesim.caller.synthesis import StepSynthesiser
from linesim.config.secrets import Secrets
from linesim.judges.losses import lost_in
from linesim.runs.speech_check import SpeechChecker
from linesim.scenarios.golden import Golden
from linesim.scenarios.step import Step
from linesim.speech.engines import DEFAULT_TTS, DEMO_VOICE, VoicePicker, open_recogniser
from linesim.speech.recognisers import open_recognisers

RATE = 8000
LINES = """\
The card is 5105 2938 4716 0253.
Use 3714 496353 98431, please.
It's the Visa ending in 8062.
The security code is 739.
My PIN is 5081.
My account number is 70318842.
The routing number is 021000089.
My social is 219-09-9999.
Call me back on (312) 555-0147.
My mobile is +44 7700 900461.
Ask for ext. 3306.
The confirmation code is H4TZ8R.
My booking reference is LMWQXD.
It's policy number PA-558203.
The tracking number is 1Z84F7A20391.
My plate is 7ABK294.
The zip code is 60614.
It's 30309-4471.
The postcode is EC2A 4NE.
I live at LS11 5DJ.
My postal code is V6B 3K9.
My email is marta.lopez@outlook.com.
Send it to tom_baker88@yahoo.co.uk.
Write to billing-team@northwind.org.
I saw it on www.example.com/offers.
My surname is [spell Okafor].
That's Bianca, [spell Bianca].
I'm in room [digits 1408].
Can you do 8:15 a.m. on Thursday?
Any time 10am-2pm works.
I land at 11:40 p.m., not before.
I was born on 11/23/1987.
Move it to 2026-02-14.
We're away Aug 9-16.
I was charged $1,304.17, and I didn't order it.
My balance shows -$42.60.
My budget is $250-$400.
I take 12.5 mg, not 25 mg.
It weighs 2 3/4 lb.
The freezer reads -18°C.
""".splitlines()


def main(lines: list[str]) -> None:
    voices = VoicePicker(DEFAULT_TTS, None, [DEMO_VOICE], Secrets({}))
    usual = StepSynthesiser(voices.caller(), partial(voices.bystander, "en"), RATE)
    checker, listener = SpeechChecker(open_recognisers, voices.alternative), open_recogniser("careful")
    counts: Counter[str] = Counter()
    for line in lines:
        step = Step(say=line)
        checked = checker.check(step, Golden(name="hard line", input=[step]), usual)
        assert checked is not None, checker.notices
        delivery = checked.delivery(usual)
        change = "in another voice" if delivery.voice else "at a slower pace" if delivery.pace else "as it is"
        outcome = "reported" if checked.faults else f"understood {change}"
        heard = listener.transcribe(Audio(checked.synthesiser.step(step).samples, RATE))
        is_confirmed = not lost_in(str(step.text), heard, [], True, "en")
        counts.update([outcome, *(["understood by the larger recogniser"] if is_confirmed else [])])
        if checked.faults or not is_confirmed:
            print(f"{line}\n    {outcome}: {checked.heard}\n    larger recogniser: {heard}", flush=True)
    for outcome, count in sorted(counts.items()):
        print(f"{count:3} of {len(lines)} {outcome}")


if __name__ == "__main__":
    main(LINES)

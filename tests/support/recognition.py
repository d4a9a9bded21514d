"""The real recognisers, which answer a repeated request from memory.

Injected time makes much of the audio the same from test to test, and recognition is most of a call's CPU time.
"""

import hashlib
from functools import cache
from types import SimpleNamespace

from linesim.speech.recognisers import open_recognisers


def _caching(function):
    results = {}

    def cached(audio, *arguments, **options):
        key = hashlib.sha256(audio.samples.tobytes()).digest(), audio.rate, repr((arguments, options))
        if key not in results:
            results[key] = function(audio, *arguments, **options)
        return results[key]

    return cached


@cache
def caching_recognisers():
    """Return the recognisers that a run has by default. Give these to a runner.

    With Whisper alone, a second opinion is a careful pass of Whisper, which takes ten times as long as Moonshine's.
    """
    recognisers = open_recognisers()
    for request in ("transcribe", "detect_language", "second_opinions", "score"):
        setattr(recognisers, request, _caching(getattr(recognisers, request)))
    return recognisers


RECOGNISER = SimpleNamespace(
    name="whisper",
    transcribe=_caching(lambda audio, **how: caching_recognisers().first.transcribe(audio, **how)),
)
"""The default recogniser alone, as the demo agent has it. Nothing is downloaded before its first request."""

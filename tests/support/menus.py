"""A keypad menu that does what a table says, in text or as a far end.

The table has a state for each path of keys, from "" for the greeting. A state is its words, or a tuple of its words
and what follows them: "hang up", or the path of the state to go on to. A path that is not in the table is silent.
"""

import asyncio

from linesim.audio.samples import Audio


def follow(states, path):
    """Return the parts that are played at the path, and the path that they end at, or None after a hang-up."""
    words, then = state if isinstance(state := states.get(path, ""), tuple) else (state, path)
    parts = words if isinstance(words, list) else [words] if words else []
    if then == "hang up":
        return parts, None
    if then == path:
        return parts, path
    more, end = follow(states, then)
    return parts + more, end


class TextMenu:
    """Keeps what each call sent, in `calls`."""

    def __init__(self, states):
        self.states, self.calls, self._paths = states, {}, {}

    def answer(self, text, call_id):
        self.calls.setdefault(call_id, []).append(text)
        path = self._paths.get(call_id)
        parts, self._paths[call_id] = follow(self.states, "" if path is None else path + text)
        return {"text": " ".join(parts), "hang_up": self._paths[call_id] is None, "tools": []}

    @property
    def keys(self):
        return ["".join(sent[1:]) for sent in self.calls.values()]


class SpokenMenu:
    """A part is a sentence, a pause in seconds, audio, or a function of the far end. `calls` has each far end."""

    def __init__(self, states):
        self.states, self.calls = states, []

    async def behave(self, far):
        self.calls.append(far)
        path = ""
        while True:
            parts, path = follow(self.states, path)
            heard = len(far.inbound.digits)
            for part in parts:
                if isinstance(part, str | Audio):
                    await (far.say(part) if isinstance(part, str) else far.play(part))
                else:
                    await (part(far) if callable(part) else asyncio.sleep(part))
            if path is None:
                return "hang up"
            while len(far.inbound.digits) == heard:
                if far.inbound.ended.is_set():
                    return None
                await asyncio.sleep(0.1)
            await asyncio.sleep(0.5)
            path += far.inbound.digits[heard:]

    @property
    def keys(self):
        return [far.inbound.digits for far in self.calls]

    @property
    def sentences(self):
        parts = (part for path in self.states for part in follow(self.states, path)[0])
        return {part for part in parts if isinstance(part, str)}

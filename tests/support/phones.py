"""Takes the place of the pool of media processes, for a runner whose phones all come from one factory."""

import contextlib


class FixedPhones:
    """A `PhoneProvider` that gives every call the same `PhoneFactory`."""

    def __init__(self, factory):
        self._factory = factory

    def check_up(self):
        pass

    def reserve(self, name, target, on_event):
        return contextlib.nullcontext(self._factory)

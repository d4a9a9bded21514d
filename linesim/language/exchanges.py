"""Keeps one import working until judges/repeats.py takes it from dialogue_acts."""

from linesim.language.dialogue_acts import is_correction

__all__ = ["is_correction"]

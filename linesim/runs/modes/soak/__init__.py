"""A soak: the same calls again and again, each with a new seed, judged by how often they fail."""

from linesim.runs.modes.soak.mode import replayer, soak

__all__ = ["replayer", "soak"]

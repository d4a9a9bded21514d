"""linesim tests voice agents with real calls over a spoiled line."""

__version__ = "0.1.0"

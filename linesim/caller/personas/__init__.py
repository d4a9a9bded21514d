"""Callers who improvise: a mind decides what to say, and a conversation says it."""

"""Turns a call, a recording or a transcript into a draft of a golden."""

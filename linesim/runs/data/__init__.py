"""Test data in a run: the vars, unique values and hooks of each call."""

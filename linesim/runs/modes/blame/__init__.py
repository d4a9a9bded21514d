"""Finds out why a call failed, by placing it again with one thing changed at a time."""

"""Writes results for people and for CI."""

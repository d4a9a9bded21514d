"""Chooses a part of a suite: one shard of it, or the failures of an earlier run."""

"""Judges read one call record, and nothing else."""

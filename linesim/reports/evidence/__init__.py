"""Writes and verifies a folder of evidence, which shows that calls happened and how they went."""

"""Compares recognisers, and voices, over the same damage."""

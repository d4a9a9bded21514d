"""Voices, recognisers, and numbers as people say them."""

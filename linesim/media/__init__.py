"""Phones, and the media process in which they send and receive audio."""

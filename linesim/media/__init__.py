"""Phones, which send and receive a call's audio on the media clock, and the process in which they run."""

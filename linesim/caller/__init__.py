"""Holds one conversation. `phone` runs on the media clock; `script` tells it what to do from outside."""

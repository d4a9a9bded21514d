"""The scenes that make_noises.py writes."""

"""Goldens: the scripts that a caller follows, and what is expected of the agent."""

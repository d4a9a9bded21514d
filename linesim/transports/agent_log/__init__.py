"""Reads the agent's own log of a call once the call is over."""

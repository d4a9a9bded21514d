"""Agents that are written to: each takes the conversation so far, and gives the next reply."""

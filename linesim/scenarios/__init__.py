"""Goldens and personas: what a caller says, and what is expected of the agent."""

"""The transports that reach an agent, and the readers of its log."""

"""The carriers' message formats, one in each file, for the carrier's end and the agent's end."""

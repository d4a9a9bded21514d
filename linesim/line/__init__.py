"""The line: what happens to the caller's voice on its way to the agent."""

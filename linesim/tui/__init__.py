"""The terminal UI for watching runs. It reads their events from a separate process, so it never delays a call."""

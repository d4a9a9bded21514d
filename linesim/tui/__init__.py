"""Shows runs in a terminal as they go. It only reads events, from a process of its own."""

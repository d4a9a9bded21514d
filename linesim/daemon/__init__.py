"""The caller daemon: its queue, its schedules and its HTTP API, and a client for that."""

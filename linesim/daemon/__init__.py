"""The daemon behind `linesim serve`: its job queue, its scheduler, its HTTP API and a client for that API."""

"""A stand-in for Discord: its HTTP API and gateway, its voice server, and the MLS group that DAVE needs."""

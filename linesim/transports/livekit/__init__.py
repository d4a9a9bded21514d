"""Calls to agents on LiveKit."""

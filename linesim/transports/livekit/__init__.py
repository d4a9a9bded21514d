"""Calls to agents on LiveKit. Only `address` can be imported without the `livekit` extra."""

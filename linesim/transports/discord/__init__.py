"""Calls an agent in a Discord voice channel, with a client of Discord's gateways that runs on the media loop."""

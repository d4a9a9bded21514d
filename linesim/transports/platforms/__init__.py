"""Platforms that are reached over a WebSocket. `platform.py` and `call.py` are shared, and each other file is one."""

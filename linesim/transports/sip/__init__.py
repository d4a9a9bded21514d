"""A SIP user agent (RFC 3261) that places and takes calls.

`syntax`, `message` and `sdp` parse and serialise. The core opens no socket and reads no clock: `user_agent` is
its entry point, above `session`, `registration`, `dialog` and `transactions`. `endpoint` runs the core on the
sockets of `transport`. `outgoing`, `incoming` and `awaited` are the connections, and `connect` chooses one.
"""

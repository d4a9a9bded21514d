"""A stand-in for LiveKit's server, made of aiortc and `livekit-protocol` and none of linesim's code.

It relays audio and data among the members of a room. A member is a client on `/rtc` or an object of a test.
`python -m tests.support.livekit_server MEDIA_ADDRESS PORT KEY SECRET` runs it, and dispatches to workers on `/agent`.
"""

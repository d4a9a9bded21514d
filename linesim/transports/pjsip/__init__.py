"""PJSIP as a second SIP engine: it signals, while our own RTP carries the call.

`connect` is the way in. Each `call` starts an `engine` in a `process` of its own, and they talk by `protocol`.
"""

"""PJSIP as a second SIP stack. It does the signalling, while our own RTP carries the audio.

Each `call` runs an `engine` in its own process, and the two exchange the messages in `protocol`.
"""

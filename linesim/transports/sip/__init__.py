"""SIP (RFC 3261), calling and answering.

Syntax is in `grammar`, `uri`, `headers`, `message` and `sdp`. The core has no sockets and no clock:
`useragent` is its door, over `dialling`, `answering`, `session`, `dialog` and `transactions`.
`endpoint` gives it a socket and the loop's time, and `outgoing` and `incoming` make connections of it.
"""

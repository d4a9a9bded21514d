"""SIP (RFC 3261), calling and answering.

Syntax is in `grammar`, `uri`, `headers`, `message` and `sdp`. The core has no sockets and no clock:
`useragent` is its door, over `dialling`, `answering`, `registration`, `session`, `dialog` and `transactions`.
`endpoint` gives it sockets and the loop's time. `outgoing`, `incoming` and `awaited` make connections of it,
and `connect` chooses among them.
"""

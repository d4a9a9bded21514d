"""Calls over WebRTC, with aiortc's ICE, DTLS and SCTP under linesim's own RTP, signalled over HTTP."""

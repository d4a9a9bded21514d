"""RTP (RFC 3550): packets, DTMF, RTCP, SRTP, and the playout timing of received audio."""

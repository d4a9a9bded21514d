"""RTP (RFC 3550): packets, numbering, and the timeline on which received audio is placed."""

"""RTP (RFC 3550): packets, numbering, digits, reports, encryption, and the timeline of received audio."""

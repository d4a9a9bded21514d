"""Makes a stored run from calls that linesim did not place: recordings, transcripts and platforms' exports."""

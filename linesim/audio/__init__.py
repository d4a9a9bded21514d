"""This package holds audio samples, measures their levels, reads and writes files, and detects speech."""

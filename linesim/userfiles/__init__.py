"""Reads and writes users' files. A mistake in a file is reported with its path, its line and a fix."""

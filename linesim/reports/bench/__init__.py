"""The results of a bench, for the terminal."""

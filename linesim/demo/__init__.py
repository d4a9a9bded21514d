"""The demo agent: a small restaurant line to try linesim on."""

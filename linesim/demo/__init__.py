"""This package is the demo agent, which answers a small restaurant's phone so that linesim can be tried."""

"""Runs the command for `python -m linesim`."""

from linesim.cli import main

main()

from linesim.runs.settings import lines_of

__all__ = ["lines_of"]

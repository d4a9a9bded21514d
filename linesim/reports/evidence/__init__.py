"""A folder that shows that calls happened, and how they went."""

from linesim.reports.evidence.writing import write_evidence

__all__ = ["write_evidence"]

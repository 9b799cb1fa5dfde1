"""The report of a run: one HTML file that needs no other file and no network."""

from convlens.training.report.command import as_flags
from convlens.training.report.page import add_report, write_report

__all__ = ["add_report", "as_flags", "write_report"]

"""The report of a run: one HTML file that needs no other file and no network."""

from convlens.runs.report.page import add_report, write_report

__all__ = ["add_report", "write_report"]

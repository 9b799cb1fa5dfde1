"""Looks inside a network."""

from convlens.explain.summarizing import summary
from convlens.explain.table import Summary

__all__ = ["Summary", "summary"]

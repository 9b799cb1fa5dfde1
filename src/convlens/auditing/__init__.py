"""`audit`: what is wrong with a data set, found before a model is trained on it."""

from convlens.auditing.findings import Audit
from convlens.auditing.running import audit

__all__ = ["Audit", "audit"]

"""What `.validate()` does: the checks, and the report of them."""

from .report import Report
from .validation import validate

__all__ = ["Report", "validate"]

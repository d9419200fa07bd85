"""What `.inspect()` returns: the IR after each stage, the target's source and assembly, statistics, and a page."""

from .inspection import Inspection, inspect_call

__all__ = ["Inspection", "inspect_call"]

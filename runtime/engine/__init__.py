"""Runs a table of rows to its sums. It names no feature."""

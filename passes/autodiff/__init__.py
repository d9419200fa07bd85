"""Differentiation, forward and in reverse."""

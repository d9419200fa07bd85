"""Passes that fit a function to a target: its precision, its ops and its memory."""

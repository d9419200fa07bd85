"""Rewrites a barrier, however it is spelt, as one test of a running extreme, whose jump is far less noisy."""

"""Passes that make a function cheaper and keep its meaning."""

"""Runs launches on an executor's workers."""

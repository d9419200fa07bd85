"""Passes that turn one path into the stages that a run launches."""

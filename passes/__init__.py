"""Passes from IR to IR, one a file. `pipeline.py` puts them in order."""

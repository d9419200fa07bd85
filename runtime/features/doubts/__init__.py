"""Warns where Greeks would be wrong with no sign of it. It is a client of the engine, with small runs on the host."""

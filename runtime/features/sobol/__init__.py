"""Scrambled Sobol points with a Brownian bridge, in place of a path's first draws."""

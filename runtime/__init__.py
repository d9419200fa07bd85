"""Compiling, caching and launching kernels, and turning their sums into results."""

"""Rounding to a fine step is the identity in the mean, so the Greeks are taken from the payoff without it."""

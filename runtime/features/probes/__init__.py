"""Programs that look at a few paths of a payoff for a feature's own ends."""

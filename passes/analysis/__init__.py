"""Questions about a function, which other passes ask."""

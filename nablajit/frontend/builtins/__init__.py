"""The functions that a payoff can call: those of Python, `math`, NumPy, SciPy and nablajit."""

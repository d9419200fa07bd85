"""Early exercise, by a rule that is fitted before the run."""

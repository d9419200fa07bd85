"""From a payoff's AST to IR, by partial evaluation: an expression is either known now, or an IR value."""

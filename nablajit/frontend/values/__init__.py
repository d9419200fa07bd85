"""What an expression can be while it is traced: scalars, arrays, lists and records."""

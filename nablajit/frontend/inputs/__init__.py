"""What a trace reads from outside: arguments, globals and source text."""

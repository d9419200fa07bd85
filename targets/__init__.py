"""From IR to text that a compiler accepts. Nothing here loads a driver."""

"""What digitals, barriers and other jumps add to the Greeks. docs/jumps.md explains the method."""

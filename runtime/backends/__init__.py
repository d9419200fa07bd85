"""The built-in targets: each one's devices, compiler and launches."""

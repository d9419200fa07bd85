"""IR to LLVM text, for CPUs."""

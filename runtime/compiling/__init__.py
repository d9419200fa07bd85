"""From a trace to kernels that are ready to launch, through the disk cache."""

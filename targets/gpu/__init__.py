"""IR to CUDA-C, OpenCL C, GLSL and WGSL, which share one emitter."""

"""CPU, OpenCL and CUDA: buffers, builds and launches."""

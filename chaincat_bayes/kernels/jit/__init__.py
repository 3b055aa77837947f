"""How kernels are compiled, and the vector type that they are written in."""

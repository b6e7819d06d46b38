"""The sample matrix D and the kernels that read it."""

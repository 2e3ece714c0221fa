"""The native driver that walks the kernels, and its threads."""

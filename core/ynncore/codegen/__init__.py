"""Loop IR to machine code, and the kernel cache."""

"""Where buffers live: the arena's plan, and the memory behind it."""

"""What the explorer shows, as plain data for its script, whether a kernel serves it or a file holds it."""

"""Graph rewrites, and the driver that verifies and records them."""

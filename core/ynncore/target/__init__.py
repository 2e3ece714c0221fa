"""The CPU description."""

"""Reshape, setup and invoke: memory, threads and timestamps."""

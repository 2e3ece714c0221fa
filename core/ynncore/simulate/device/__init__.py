"""The tracing interpreter with device threads, barriers and channels."""

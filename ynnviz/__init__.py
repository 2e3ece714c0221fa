"""A glass-box neural-network runtime for Jupyter."""

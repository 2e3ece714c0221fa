"""Pruning, and running pruned convolutions on compressed rows."""

"""Timestamps of real runs."""

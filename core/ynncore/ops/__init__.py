"""Operator definitions, by family."""

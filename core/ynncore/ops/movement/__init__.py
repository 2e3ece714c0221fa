"""Operators that make, move or choose elements without computing on them."""

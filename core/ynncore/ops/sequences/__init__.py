"""Operators along a time axis: recurrent layers, and Fourier transforms with their filter banks."""

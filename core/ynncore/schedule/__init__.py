"""Directives, the automatic scheduler, bounds inference and lowering."""

"""The debugger's drawings."""

"""The fluent classes that users hold."""

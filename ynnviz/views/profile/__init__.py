"""Pictures, tables and findings of a profile."""

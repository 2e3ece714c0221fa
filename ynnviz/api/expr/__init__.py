"""Users' own operators, written element by element."""

"""From stages and their plans to loop IR."""

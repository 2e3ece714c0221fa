"""Whatever times real runs to inform a schedule."""

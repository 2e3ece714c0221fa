"""Facts about expressions and loops, found without running them."""

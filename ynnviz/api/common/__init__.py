"""What the public classes share: argument checks, feeds and the calling line."""

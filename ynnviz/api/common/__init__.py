"""What the public classes share: argument checks, feeds and names."""

"""What composites of any family are made with: widening of narrow floats, sliding windows, and bundles."""

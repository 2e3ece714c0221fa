"""Why two graphs part: causes, confirmed by trying their remedies."""

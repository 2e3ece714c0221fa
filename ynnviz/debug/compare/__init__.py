"""Where two graphs part."""

"""Static pictures of engine objects."""

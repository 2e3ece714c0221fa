"""What a schedule does, as plain data for the views."""

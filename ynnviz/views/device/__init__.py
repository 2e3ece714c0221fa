"""Pictures of simulated device threads."""

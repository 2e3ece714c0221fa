"""Pictures of schedules, their lowering and their memory."""

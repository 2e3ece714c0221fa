"""What a graph's methods return: runtimes, profiles, schedules and histories."""

"""Plan-and-execute, as one role's mode or as three roles."""

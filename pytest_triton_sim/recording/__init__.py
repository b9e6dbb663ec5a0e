"""Running drivers in child processes, to record the launches that they make."""

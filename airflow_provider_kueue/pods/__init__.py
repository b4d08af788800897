"""Plain pods, pod groups and drivers that generate workers (KEP-976), translated to roles."""

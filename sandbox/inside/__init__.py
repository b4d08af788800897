"""What runs inside the namespaces, as their first process."""

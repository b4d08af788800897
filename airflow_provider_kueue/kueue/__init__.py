"""Roles, the Workload and its status protocol, and placement. No I/O."""

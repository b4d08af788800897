"""Checks of a set-up, and of a job against it. They change nothing in the cluster."""

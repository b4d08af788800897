"""What the measures are taken with."""

"""One module for each measure, or for a few that share a set-up."""

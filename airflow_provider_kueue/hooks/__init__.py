"""The hook, for DAGs and scripts that look at runs or act on them."""

"""`make bench`: the product beside its peers, and at scale. docs/performance.md has the method."""

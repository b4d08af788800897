"""Kueue, with its manager running beside the cluster and not in a pod."""

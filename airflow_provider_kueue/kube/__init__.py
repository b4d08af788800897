"""Kubernetes itself: credentials, requests, shared watches and logs."""

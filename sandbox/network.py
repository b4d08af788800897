"""Addresses inside the sandbox, whose network has no route out."""

NODE_NAME = "sandbox"
BRIDGE = "pods0"
NODE_IP = "10.244.0.1"
POD_RANGE = "10.244.0.0/22"
SERVICE_RANGE = "10.96.0.0/24"
# The bridge also holds the `kubernetes` Service's address and the API server listens on that
# Service's port, so pods reach it without kube-proxy.
API_SERVICE_IP = "10.96.0.1"
API_PORT = 443
INSIDE_SERVER = f"https://127.0.0.1:{API_PORT}"

"""The one lifecycle of a run: a pure decision, and the runner that applies it."""

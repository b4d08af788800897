"""On its own, so that low layers can name it without importing the package's public names."""

__version__ = "0.1.0"

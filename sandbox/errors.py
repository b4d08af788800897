"""The one exception the sandbox raises."""


class SandboxError(Exception):
    """The sandbox could not do what was asked; the message says why and what to do next."""

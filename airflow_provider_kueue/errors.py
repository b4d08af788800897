"""The error that every layer raises for bad input."""


class SpecError(ValueError):
    """A job cannot run as written. Each problem names a field and what to do about it."""

    def __init__(self, *problems: str) -> None:
        super().__init__(*problems)
        self.problems = problems

    def __str__(self) -> str:
        if len(self.problems) == 1:
            return self.problems[0]
        return "\n  - ".join([f"{len(self.problems)} problems:", *self.problems])

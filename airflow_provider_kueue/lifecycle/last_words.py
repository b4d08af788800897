"""The end of a failed pod's log, as far as it explains the failure."""

import re
from collections.abc import Sequence

# A JVM's stack traces run to hundreds of lines, and would leave no room for their causes.
LINES_TO_READ = 400
_LINES_TO_SHOW = 40
_LONGEST_LINE = 2000
_JVM_FRAME = re.compile(r"\s+(at \S+\(.*\).*|\.\.\. \d+ (more|common frames omitted))")
_DENIED = re.compile(r'User \\?"(system:serviceaccount:[^"\\]+)\\?" cannot \w+ resource \\?"pods')


def last_words(pod: str, log: Sequence[str]) -> str:
    lines = [line[:_LONGEST_LINE] for line in log if not _JVM_FRAME.fullmatch(line)]
    if not lines:
        return ""
    lines = [f"The last lines of {pod}:", *lines[-_LINES_TO_SHOW:]]
    if denied := _DENIED.search("\n".join(log)):
        lines.append(
            f"{denied[1]} may not manage pods. Give the driver a service account that may, "
            "such as spark-driver of deploy/rbac.yaml"
        )
    return "\n".join(["", *lines])

"""What Spark's own lines in a log look like."""

import re

CONTAINER_PREFIX = "spark-kubernetes-"
EXECUTOR_ID_LABEL = "spark-exec-id"
JVM_FRAME = re.compile(r"\s+(at [^\s(]+\([^)]*\).*|\.\.\. \d+ (more|common frames omitted))")

# Spark logs a repeat of an error in the second form. When one task fails, it kills all the others.
_LOST_TASK = re.compile(
    rb"Lost task \S+ in stage \S+ \(TID \d+\) (?:\(|on )\S+ executor (\d+)\)?: (?!TaskKilled)"
)
_RECORD = re.compile(
    r'\{"ts": ?"'
    r"|[\d\[].{0,80}?\b(TRACE|DEBUG|INFO|WARN|ERROR)\]? +(\[[^\]]{0,80}\] +)?"
    r"([a-z]+\.)*[A-Z][\w$]+(:| +-)"
)
_PREFIX_BYTES = 400


def executor_of_lost_task(line: bytes) -> str | None:
    """The id of the executor on which, by this line of a driver's log, a task has failed."""
    match = _LOST_TASK.search(line, 0, _PREFIX_BYTES)
    return match[1].decode() if match else None


def is_record(line: str) -> bool:
    """Whether Log4j wrote it: as Spark does by default, as JSON, or in a layout like those."""
    return bool(_RECORD.match(line, 0, _PREFIX_BYTES))

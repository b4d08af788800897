"""Finds the error that ended a program, in one pass over the end of its log.

A log also has the errors that the program survived. So an error counts only if Python or the JVM
printed it as they print an uncaught one, and the program did nothing after it.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from airflow_provider_kueue.jobs.spark.log_lines import JVM_FRAME, is_record

_TRACEBACK = "Traceback (most recent call last):"
_CAUSED = "The above exception was the direct cause"
_MEANWHILE = "During handling of the above exception"
_FROM_WORKER = re.compile(r"thrown from the Python worker|api\.python\.PythonException")
_PYTHON_FRAME = re.compile(r'  File "([^"]*)", line (\d+)(?:, in (\S+))?')
_PYTHON_EXCEPTION = re.compile(r"(?:[\w<>]+\.[\w.<>]+|_?[A-Z]\w*)(?::(?: |$)|$)")
_SYNTAX_ERROR = re.compile(r"(Syntax|Indentation|Tab)Error: ")
_LIBRARY = re.compile(r"/(site|dist)-packages/|/lib/python3|/pyspark[./]|/py4j/|^<")
_OUTERMOST = ("<module>", "_run_module_as_main")
_JVM_ERROR = re.compile(
    r'Exception in thread "main" |Terminating due to '
    r"|(?=Error: (Failed to load|Could not find or load main class))"
)
# Python prints these and goes on, even after the error that ends it.
_NOT_FATAL = re.compile(r"Exception ignored |Exception in thread [^\"]")
_OF_EVERY_EXIT = re.compile(
    r"SparkUserAppException|Closing down clientserver connection|^Failed to load main class"
    r"|^You need to build Spark"
)
_MORE_WORK = re.compile(r"Starting job: |Job \d+ finished: ")
_MAY_GO_ON = re.compile(r"WARN|ERROR|Exception|Error|failure")

_LONGEST_LINE = 4000
_MOST_MESSAGES = 200
_MOST_LINES_AFTER = 20
# In seconds: between the lines of one write, of one error, and from an error to the exit.
_SAME_RECORD, _SAME_ERROR, _LONGEST_SHUTDOWN = 0.2, 2.0, 120.0


class LogLine(NamedTuple):
    text: str
    at: float = 0


@dataclass
class Error:
    start: int
    end: int
    """Its lines in the log, with others among them."""
    exception: str = ""
    """Its type and the first line of its message. Of a UDF's error, the UDF's own."""
    messages: list[str] = field(default_factory=list)
    """That, and all that it says of its causes."""
    place: str = ""
    """The innermost line of Python that isn't a library's."""
    in_udf: bool = False
    was_uncaught: bool = True
    """False if the program may have printed it itself."""
    is_last: bool = True
    """False if lines follow it that may or may not be the rest of its message."""


def last_error(log: Sequence[LogLine], *, is_spark: bool, ended_at: float = 0) -> Error | None:
    """Spark's JVM goes on logging after the error. In any other log, a line is the program's."""
    scan = _Scan(log, is_spark=is_spark)
    if scan.error is None or ended_at - scan.at > _LONGEST_SHUTDOWN:
        return None
    return scan.error


def reported_error(text: str) -> Error | None:
    """Of a traceback that is known to be the failure, and to have nothing after it."""
    return _Scan([LogLine(line) for line in text.splitlines()], is_whole=True).error


class _Scan:
    def __init__(
        self, log: Sequence[LogLine], *, is_spark: bool = False, is_whole: bool = False
    ) -> None:
        self.error: Error | None = None
        self.at = 0.0
        self._is_spark, self._is_whole = is_spark, is_whole
        self._number, self._now = 0, 0.0
        self._previous = ""
        self._after: list[str] = []
        self._record_at: float | None = None
        self._in_traceback = self._is_skipping = self._has_frames = False
        self._was_raised = self._in_plan = False
        for self._number, (text, self._now) in enumerate(log):
            self._see(text[:_LONGEST_LINE].rstrip())
        self._finish()

    def _see(self, text: str) -> None:
        if self._is_spark and is_record(text):
            self._record_at = self._now if _MAY_GO_ON.search(text) else None
            if _MORE_WORK.search(text) and not self._in_traceback:
                self.error = None
            return
        if _OF_EVERY_EXIT.search(text):
            self._record_at = self._now
        elif text == _TRACEBACK:
            self._begin_traceback()
        elif self._is_skipping:
            self._is_skipping = text.startswith(" ")
        elif self._in_traceback and self.error:
            self._see_traceback(self.error, text)
        elif (match := _JVM_ERROR.match(text) or _SYNTAX_ERROR.match(text)) and not self._is_whole:
            exception = text[match.end() :] if match.re is _JVM_ERROR else text
            self._name(self._begin(), exception)
        elif self.error and not _NOT_FATAL.match(text):
            self._see_after(self.error, text)
        self._previous = text or self._previous

    def _begin(self) -> Error:
        self.error = Error(self._number, self._number + 1)
        self._after, self._has_frames, self._was_raised = [], False, False
        return self.error

    def _begin_traceback(self) -> None:
        error, previous = self.error, self._previous
        if _NOT_FATAL.match(previous):
            self._is_skipping = True
            return
        if error and _FROM_WORKER.search(previous) and not self._is_in_record:
            error.in_udf = True
        elif error and previous.startswith(_MEANWHILE) and error.in_udf:
            pass
        elif error and previous.startswith(_CAUSED):
            self._has_frames = error.in_udf  # The last traceback says whether it was caught.
        else:
            self._begin()
        self._after, self._record_at, self._in_traceback = [], None, True

    def _see_traceback(self, error: Error, text: str) -> None:
        if frame := _PYTHON_FRAME.match(text):
            if not self._has_frames:
                error.was_uncaught = self._is_whole or frame[3] in _OUTERMOST
            if not _LIBRARY.search(frame[1]):
                error.place = f"{frame[1].rpartition('/')[2]}:{frame[2]}"
            self._has_frames = self._was_raised = True
        elif text.startswith(" "):
            if _PYTHON_FRAME.match(self._previous):
                self._was_raised = "raise " in text or "assert " in text
        elif _PYTHON_EXCEPTION.match(text):
            self._name(error, text)

    def _name(self, error: Error, exception: str) -> None:
        error.exception = exception
        self._take(error, exception)
        self._in_plan = exception.startswith("pyspark.") and exception.endswith(";")
        self._in_traceback = exception.endswith(_TRACEBACK)
        error.in_udf |= self._in_traceback

    def _see_after(self, error: Error, text: str) -> None:
        """Spark's errors go on for many lines, and other threads write between them."""
        is_soon = self._now - self.at <= _SAME_ERROR
        if text.startswith(": ") and "Py4JJavaError" in error.exception and is_soon:
            self._name(error, text[2:])
        elif self._is_in_record:
            return
        elif not text:
            self._in_plan = False
        elif JVM_FRAME.fullmatch(text):
            if is_soon:
                self._take(error, *self._after)
        elif self._is_whole or (is_soon and self._continues(error, text)):
            if error.exception.endswith(":"):
                error.exception += f" {text.strip()}"
            self._take(error, *self._after, text)
        elif len(self._after) <= _MOST_MESSAGES:
            self._after.append(text)
            error.is_last &= is_soon

    def _continues(self, error: Error, text: str) -> bool:
        is_sparks = error.exception.startswith("pyspark.")
        self._in_plan |= is_sparks and text.startswith("== ")
        is_unfinished = is_sparks and error.exception.endswith(":")
        return self._in_plan or is_unfinished or text.startswith(("Caused by: ", " SQLSTATE"))

    def _take(self, error: Error, *messages: str) -> None:
        error.messages += messages
        # The first say where it happened, and the last say why.
        del error.messages[_MOST_MESSAGES // 2 : -_MOST_MESSAGES // 2]
        error.end, self.at = self._number + 1, self._now
        self._after, self._record_at = [], None

    @property
    def _is_in_record(self) -> bool:
        return self._record_at is not None and self._now - self._record_at <= _SAME_RECORD

    def _finish(self) -> None:
        error = self.error
        if error and not error.exception:
            self.error = None
        elif error and self._after:
            # A message of several lines is written by hand, in a `raise`.
            may_be_message = self._was_raised and error.was_uncaught and ": " in error.exception
            if may_be_message and error.is_last and len(self._after) <= _MOST_LINES_AFTER:
                error.is_last = False
            else:
                self.error = None

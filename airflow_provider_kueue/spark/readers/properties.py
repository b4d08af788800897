"""`spark-defaults.conf`, which is a Java properties file."""

import javaproperties

from airflow_provider_kueue.spark.job import Job

_TRIMMED = "".join(chr(code) for code in range(33) if chr(code) not in "\r\n")


def read_properties(job: Job, text: str) -> None:
    try:
        entries = javaproperties.loads(text)
    except javaproperties.InvalidUEscapeError:
        raise ValueError(
            r"\u must be followed by four hex digits; write a backslash as \\"
        ) from None
    for key, value in entries.items():
        job.set(key, value.strip(_TRIMMED), key[:200])

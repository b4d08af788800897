"""How a task fails. The class says whose fault it is, for callbacks and retry policies."""

from airflow_provider_kueue.compat import AirflowException, AirflowFailException


class KueueSpecError(AirflowFailException):
    """The job can't run as it is written. Airflow does not retry it."""


class KueueApplicationError(AirflowException):
    """The application failed: it exited with an error, ran out of memory or ran too long."""


class KueueInfrastructureError(AirflowException):
    """The cluster let the job down: it was evicted, deleted, never started or out of reach."""

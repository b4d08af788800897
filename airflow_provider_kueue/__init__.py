"""Run Spark from Apache Airflow inside Kueue quota."""

__version__ = "0.1.0"

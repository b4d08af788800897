"""`make demo`: three Spark jobs from a real Airflow, on quota for one."""

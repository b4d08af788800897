"""The `airflow-kueue` command."""

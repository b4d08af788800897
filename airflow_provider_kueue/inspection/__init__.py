"""Read-only answers for people, which the command line and Airflow's pages both show."""

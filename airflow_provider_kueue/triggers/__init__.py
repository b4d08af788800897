"""Airflow triggers. Their class paths are stored in Airflow's database, so they never move."""

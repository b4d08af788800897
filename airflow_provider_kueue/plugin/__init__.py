"""The Kueue page, and the Kueue tab of a task, in Airflow's UI."""

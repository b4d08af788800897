"""What the operators, sensors and triggers take from Airflow."""

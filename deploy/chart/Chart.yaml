apiVersion: v2
name: airflow-kueue
description: Namespaces, roles and Kueue queues for teams that run Spark from Airflow.
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"

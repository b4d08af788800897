"""Airflow's simple auth manager, with the access by DAG that production ones have."""

from airflow.api_fastapi.auth.managers.base_auth_manager import BaseAuthManager
from airflow.api_fastapi.auth.managers.simple.simple_auth_manager import SimpleAuthManager


class ByDagName(SimpleAuthManager):
    """Users other than the admin may read only the DAGs whose ids begin with their name."""

    filter_authorized_dag_ids = BaseAuthManager.filter_authorized_dag_ids

    def is_authorized_dag(self, *, user, details=None, **request):
        dag_id = details and details.id
        is_theirs = user.username == "admin" or not dag_id or dag_id.startswith(user.username)
        return is_theirs and super().is_authorized_dag(user=user, details=details, **request)

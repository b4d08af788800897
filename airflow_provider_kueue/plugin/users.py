"""What the user of a page may see and do, as Airflow's auth manager says."""

from functools import cached_property
from typing import Any

from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity, DagDetails
from airflow.models.dag import DagModel


class Access:
    def __init__(self, user: Any) -> None:
        self._user = user
        self._editable: dict[str, bool] = {}

    @property
    def name(self) -> str:
        return str(self._user.get_name())

    @cached_property
    def readable_dags(self) -> set[str]:
        return get_auth_manager().get_authorized_dag_ids(user=self._user)

    @cached_property
    def is_admin(self) -> bool:
        """Whoever may edit connections has the cluster's credentials, and so can see all of it."""
        return get_auth_manager().is_authorized_connection(method="PUT", user=self._user)

    def may_edit_tasks(self, dag_id: str) -> bool:
        """As for clearing or marking one of them."""
        if dag_id not in self._editable:
            has_teams = hasattr(DagModel, "get_team_name")
            team = {"team_name": DagModel.get_team_name(dag_id)} if has_teams else {}
            self._editable[dag_id] = get_auth_manager().is_authorized_dag(
                method="PUT",
                access_entity=DagAccessEntity.TASK_INSTANCE,
                details=DagDetails(id=dag_id, **team),
                user=self._user,
            )
        return self._editable[dag_id]

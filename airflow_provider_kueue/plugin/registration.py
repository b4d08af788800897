"""What Airflow is told of the pages. Every one of its processes imports this, so it is light."""

from typing import Any, ClassVar
from urllib.parse import quote

from airflow.plugins_manager import AirflowPlugin

from airflow_provider_kueue.plugin import PREFIX, ROOT, TAB_ROUTE

_ICON = (
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 24 24" stroke="#4f93f5" stroke-width="3">'
    '<path d="M4 6h16M4 12h11M4 18h6" stroke-linecap="round"/></svg>'
)


async def pages(scope: Any, receive: Any, send: Any) -> None:
    from airflow_provider_kueue.plugin.routes import app

    await app(scope, receive, send)


class KueuePlugin(AirflowPlugin):
    name = "kueue"
    fastapi_apps: ClassVar[list[dict[str, Any]]] = [  # type: ignore[misc]
        {"name": "Kueue", "app": pages, "url_prefix": PREFIX}
    ]
    external_views: ClassVar[list[dict[str, Any]]] = [  # type: ignore[misc]
        {
            "name": "Kueue",
            "destination": "nav",
            "url_route": "kueue",
            "href": f"{ROOT}{PREFIX}/",
            "icon": "data:image/svg+xml," + quote(_ICON),
        },
        {
            "name": "Kueue usage",
            "destination": "nav",
            "category": "browse",
            "url_route": "kueue-usage",
            "href": f"{ROOT}{PREFIX}/usage",
        },
        {
            "name": "Kueue",
            "destination": "task_instance",
            "url_route": TAB_ROUTE,
            # Last, because a run's id may have slashes.
            "href": ROOT + PREFIX + "/task/{DAG_ID}/{TASK_ID}/{MAP_INDEX}/{RUN_ID}",
        },
    ]

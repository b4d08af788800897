"""An operator whose job is described by templated arguments and files, credentials included."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from airflow_provider_kueue.inputs.files import read_file
from airflow_provider_kueue.inputs.models import plain
from airflow_provider_kueue.operators.base import RunOperator
from airflow_provider_kueue.operators.rendering import render_text

if TYPE_CHECKING:
    from airflow.sdk import Context
    from jinja2 import Environment


class TemplatedOperator(RunOperator):
    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._confidential: set[str] = set()

    def render_template(
        self,
        content: Any,
        context: Context,
        jinja_env: Environment | None = None,
        seen_oids: set[int] | None = None,
    ) -> Any:
        if isinstance(content, str) and id(content) not in (seen_oids or ()):
            env = jinja_env or self.get_template_env()
            return render_text(content, context, env, self._confidential)
        return super().render_template(content, context, jinja_env, seen_oids)

    def _do_render_template_fields(
        self,
        parent: Any,
        template_fields: Iterable[str],
        context: Context,
        jinja_env: Environment,
        seen_oids: set[int],
    ) -> None:
        super()._do_render_template_fields(parent, template_fields, context, jinja_env, seen_oids)
        if parent is self:
            self._after_rendering(context)

    def _after_rendering(self, context: Context) -> None:
        """Runs for mapped and unmapped tasks, before Airflow stores their rendered fields."""

    def _read(self, name: str, context: Context) -> str:
        """The rendered text of a file in the DAG folder or on its template search path."""
        dag = self.get_dag()
        folders = [dag.folder, *(dag.template_searchpath or ())] if dag else []
        return str(self.render_template(read_file(name, list(map(Path, folders))), context))


def without_models(value: Any) -> Any:
    """Airflow renders only plain containers. It knows mapped values by identity, so they stay."""
    return value if (converted := plain(value)) == value else converted

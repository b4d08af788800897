"""The pages. Airflow mounts a plugin's routes unguarded, so the guards are here."""

import re
from pathlib import Path
from typing import Annotated, Literal

from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity
from airflow.api_fastapi.core_api.security import GetUserDep, get_user, requires_access_dag
from fastapi import Depends, FastAPI, HTTPException, Request
from fastapi.responses import FileResponse, Response
from pydantic import BaseModel, Field

from airflow_provider_kueue.kube.errors import ClusterError
from airflow_provider_kueue.kueue.roles import SpecError
from airflow_provider_kueue.lifecycle.run_actions import Action, ActionName
from airflow_provider_kueue.plugin import actions, queues_page, task_tab, usage_page
from airflow_provider_kueue.plugin.rendering import HEADERS, render
from airflow_provider_kueue.plugin.sources import TaskKey, describe_error
from airflow_provider_kueue.plugin.users import Access

_STATIC = {path.name: path for path in Path(__file__).with_name("static").iterdir()}
_REFUSALS = {
    401: "Log in to Airflow to see this page.",
    403: "You may not read these tasks, or your login has expired.",
}
# Last, because a run's id may have slashes.
_TASK = "{dag_id}/{task_id}/{map_index}/{run_id:path}"

# For the DAG in the path. With none, for any at all, as on Airflow's own list of task instances.
_MAY_READ_TASKS = [Depends(requires_access_dag("GET", DagAccessEntity.TASK_INSTANCE))]

app = FastAPI(dependencies=[Depends(get_user)], openapi_url=None)


def _access(user: GetUserDep) -> Access:
    return Access(user)


def _task(dag_id: str, task_id: str, map_index: str, run_id: str) -> TaskKey:
    # For a task that isn't mapped, Airflow's UI leaves the placeholder as it is.
    return TaskKey(dag_id, run_id, task_id, _number(map_index, -1))


def _number(text: str, default: int) -> int:
    return int(text) if re.fullmatch("[0-9]{1,9}", text) else default


_Access = Annotated[Access, Depends(_access)]
_Task = Annotated[TaskKey, Depends(_task)]


def _may_edit_task(task: _Task, access: _Access) -> None:
    if not access.may_edit_tasks(task.dag_id):
        raise actions.RefusedError(actions.MAY_NOT_EDIT)


def _is_from_our_page(request: Request) -> None:
    """A form can't set a header, and another site's script may only if CORS lets it."""
    is_cross_site = request.headers.get("Sec-Fetch-Site", "same-origin") != "same-origin"
    if is_cross_site or request.headers.get("X-Requested-With") != "airflow-kueue":
        raise actions.RefusedError("An action must come from one of the Kueue pages.")


# These routes block, so FastAPI gives each a thread and the API server's loop stays free.
@app.get("/", dependencies=_MAY_READ_TASKS)
def queues(request: Request, access: _Access) -> Response:
    page = queues_page.read(access, queues_page.Query.of(request.query_params))
    return render("queues.html", page=page, access=access)


@app.get(f"/task/{_TASK}", dependencies=_MAY_READ_TASKS)
def task(task: _Task, access: _Access, try_number: str = "") -> Response:
    tab = task_tab.read(task, _number(try_number, 0))
    # A sensor can be handed any run, so the run's own DAG counts too.
    owners = {run.origin.dag_id for run in tab.tries.values() if run and run.origin}
    if (others := owners - {task.dag_id}) and not others <= access.readable_dags:
        raise HTTPException(403)
    may_act = tab.may_act and all(map(access.may_edit_tasks, {task.dag_id, *owners}))
    return render("task.html", tab=tab, task=task, access=access, may_act=may_act)


@app.get("/usage", dependencies=_MAY_READ_TASKS)
def usage(request: Request, access: _Access) -> Response:
    page = usage_page.read(access.readable_dags, usage_page.Query.of(request.query_params))
    return render("usage.html", page=page)


@app.get("/usage.{extension}", dependencies=_MAY_READ_TASKS)
def download(request: Request, access: _Access, extension: Literal["csv", "json"]) -> Response:
    query = usage_page.Query.of(request.query_params)
    page = usage_page.read(access.readable_dags, query)
    name = f"kueue-usage-{query.first}-{query.last}.{extension}"
    headers = HEADERS | {"Content-Disposition": f'attachment; filename="{name}"'}
    if extension == "csv":
        return Response(page.as_csv(), headers=headers, media_type="text/csv")
    return Response(page.as_json(), headers=headers, media_type="application/json")


class _Answers(BaseModel):
    argument: str = Field("", max_length=500)
    restart: bool = False


_MAY_ACT = [*_MAY_READ_TASKS, Depends(_may_edit_task)]


@app.get(f"/action/{{name}}/{_TASK}", dependencies=_MAY_ACT)
def action_form(name: ActionName, task: _Task, access: _Access, uid: str) -> Response:
    return render("action.html", form=actions.form(access, task, name, uid))


@app.post(f"/action/{{name}}/{_TASK}", dependencies=[Depends(_is_from_our_page), *_MAY_ACT])
def action(name: ActionName, task: _Task, access: _Access, uid: str, given: _Answers) -> Response:
    asked = Action(name, access.name, "in Airflow's UI", given.argument.strip(), given.restart)
    return render("message.html", message=actions.perform(access, task, asked, uid))


@app.get("/static/{name}")
def static(name: str) -> Response:
    if name not in _STATIC:
        raise HTTPException(404)
    return FileResponse(_STATIC[name], headers={"Cache-Control": "no-cache"})


@app.exception_handler(HTTPException)
def refuse(request: Request, error: HTTPException) -> Response:
    message = _REFUSALS.get(error.status_code, error.detail)
    return render("message.html", error.status_code, message=message)


@app.exception_handler(actions.RefusedError)
@app.exception_handler(SpecError)
@app.exception_handler(ClusterError)
def explain(request: Request, error: Exception) -> Response:
    if isinstance(error, ClusterError):
        return render("message.html", 502, message=describe_error(error))
    return render("message.html", 422 if isinstance(error, SpecError) else 403, message=str(error))

"""A stand-in for what a trigger asks of Airflow, to put a task in any state and count requests."""

from types import SimpleNamespace

from airflow.sdk.execution_time.task_runner import RuntimeTaskInstance
from airflow.sdk.execution_time.xcom import XCom


def instance(dag_id="etl", task_id="job", run_id="manual", map_index=-1):
    return SimpleNamespace(
        dag_id=dag_id, task_id=task_id, run_id=run_id, map_index=map_index, try_number=1
    )


class TaskStates:
    """`state` is that of each task, unless `by_run` has another. An exception is raised."""

    def __init__(self, monkeypatch):
        self.state = "deferred"
        self.by_run = {}
        self.requests = []
        self.xcoms = {}
        monkeypatch.setattr(RuntimeTaskInstance, "get_task_states", staticmethod(self._answer))
        monkeypatch.setattr(XCom, "set", lambda key, value, **_: self.xcoms.update({key: value}))
        monkeypatch.setattr(XCom, "get_one", lambda key, **_: self.xcoms.get(key))

    def _answer(self, dag_id, run_ids, task_ids=("job",), map_index=None):
        self.requests.append(run_ids)
        if isinstance(self.state, Exception):
            raise self.state
        return {run: dict.fromkeys(task_ids, self.by_run.get(run, self.state)) for run in run_ids}

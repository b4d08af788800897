"""What Airflow keeps of a task's runs. A store that fails never changes the task's verdict.

Airflow deletes a task's XComs as each try starts. From 3.3 it has a store that outlasts tries, but
only within one DAG run. So each try's summary goes to both, and later DAG runs read the XComs.
"""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from airflow.sdk import Context

from airflow_provider_kueue.history import sizing
from airflow_provider_kueue.history.usage import usage_of
from airflow_provider_kueue.lifecycle.progress_log import Log
from airflow_provider_kueue.runtime.payloads import HISTORY_XCOM, USAGE_XCOM
from airflow_provider_kueue.state.formats import check_format
from airflow_provider_kueue.state.recent import RecentRuns
from airflow_provider_kueue.state.report import Cause, Summary

# Airflow finds an earlier XCom by logical date. PostgreSQL sorts a DAG run without one before all
# others, so under the same key its XCom would hide every later one.
_RECENT, _RECENT_UNDATED = "kueue_recent", "kueue_recent_undated"
# Airflow warns of a value above 64 KiB in its store.
_LARGEST_VALUE = 60_000


class TaskHistory:
    def __init__(self, context: Context, log: Log) -> None:
        self._ti: Any = context["ti"]
        self._store: Any = context.get("task_state_store")
        self._key = _RECENT if context.get("logical_date") else _RECENT_UNDATED
        self._log = log
        self._failed_reads = 0
        self._recent: dict[str, RecentRuns] = {}

    def recent_runs(self, task_id: str | None = None) -> RecentRuns:
        """Of this task, or of another with the same map index."""
        task_id = task_id or self._ti.task_id
        if task_id not in self._recent:
            recent = RecentRuns()
            for read in self._sources(task_id):
                with self._best_effort("The task's earlier runs can't be read"):
                    self._failed_reads += 1
                    stored = read()
                    self._failed_reads -= 1
                    if stored:
                        check_format(stored, f"the XCom {_RECENT}")
                        recent = recent.merged(RecentRuns(**stored))
            self._recent[task_id] = recent
        return self._recent[task_id]

    def first_run(self) -> Summary | None:
        """The run that has already ended in this try, if one has."""
        with self._best_effort("The try's first run can't be read"):
            stored = self._pull(self._ti.task_id, HISTORY_XCOM)
            if stored:
                return Summary(**stored)
        return None

    def complete(self, run: Summary, cause: Cause | None) -> Summary:
        """Add what only the task knows to the summary of a run that is over, and log the advice."""
        advice = []
        if run.state == "succeeded":
            with self._best_effort("There is no advice on the job's size"):
                advice = sizing.advise(run, self.recent_runs().merged(sizing.remember(run)))
        for each in advice:
            self._log.warning("%s", each)
        return self._with_first_run(run).model_copy(update={"cause": cause, "advice": advice})

    def keep(self, run: Summary) -> None:
        ti, run, news = self._ti, self._with_first_run(run), sizing.remember(run)
        with self._best_effort("The run's history could not be kept"):
            documents, usage = documents_of(run, ti.try_number), f"{USAGE_XCOM}.{ti.try_number}"
            ti.xcom_push(HISTORY_XCOM, run.model_dump(mode="json"))
            ti.xcom_push(usage, documents[usage])
            if self._store:
                self._keep_in_store(documents)
        if not (news.successes or news.shortages):
            return
        recent = self._recent[ti.task_id] = self.recent_runs().merged(news)
        if self._failed_reads:  # This run alone would hide all the earlier ones from later runs.
            return
        with self._best_effort("Later runs will not learn from this one"):
            ti.xcom_push(self._key, recent.model_dump(mode="json"))
            if self._store and news.shortages:
                self._store.set(_RECENT, recent.model_dump(mode="json"))

    def keep_replaced(self, run: Summary) -> None:
        """The run of an earlier try, which this one has had to end, as often after a clear."""
        if not (run.origin and run.origin.try_number < self._ti.try_number):
            return
        with self._best_effort("The history of the earlier try could not be kept"):
            documents = documents_of(run, run.origin.try_number)
            if self._store and self._store.get(next(iter(documents))):
                return  # Its own task said more, such as the cause of its failure.
            for key, document in documents.items():
                self._ti.xcom_push(key, document)
            if self._store:
                self._keep_in_store(documents)

    def _keep_in_store(self, documents: dict[str, Any]) -> None:
        """With those of the try before, if a trigger has left them as XComs."""
        from airflow.sdk.execution_time.context import NEVER_EXPIRE

        if (earlier := self._ti.try_number - 1) > 0:
            keys = (f"{name}.{earlier}" for name in (HISTORY_XCOM, USAGE_XCOM))
            documents = {key: self._pull(self._ti.task_id, key) for key in keys} | documents
        for key, document in documents.items():
            # Past totals must not shrink. The lines are small, and go with their DAG run.
            retention = NEVER_EXPIRE if key.startswith(USAGE_XCOM) else None
            if document is not None:
                self._store.set(key, document, retention=retention)

    def _with_first_run(self, run: Summary) -> Summary:
        if run.first_run or not (run.origin and run.origin.is_second_run):
            return run
        return run.model_copy(update={"first_run": self.first_run()})

    def _sources(self, task_id: str) -> Iterator[Callable[[], Any]]:
        for key in (_RECENT, _RECENT_UNDATED):
            yield partial(self._pull, task_id, key, include_prior_dates=True)
        if self._store and self._ti.try_number > 1 and task_id == self._ti.task_id:
            yield partial(self._store.get, _RECENT)

    def _pull(self, task_id: str, key: str, **options: bool) -> Any:
        return self._ti.xcom_pull(task_id, key=key, map_indexes=self._ti.map_index, **options)

    @contextmanager
    def _best_effort(self, consequence: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._log.warning("%s: %r", consequence, error)


def documents_of(run: Summary, try_number: int) -> dict[str, Any]:
    """What is kept of a try, by key."""
    usage = [each.model_dump(mode="json", exclude_none=True) for each in usage_of(run)]
    return {f"{HISTORY_XCOM}.{try_number}": _within_limit(run), f"{USAGE_XCOM}.{try_number}": usage}


def _within_limit(run: Summary) -> dict[str, Any]:
    """The events' texts are what can make a summary large."""
    stored = run.model_dump(mode="json")
    if len(json.dumps(stored)) > _LARGEST_VALUE:
        for event in (*stored["history"], *(stored["first_run"] or {}).get("history", ())):
            event["text"] = event["text"][:200]
    return stored

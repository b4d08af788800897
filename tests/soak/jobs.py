"""The soak's runs, with Airflow and without it, and whether each got the right verdict."""

import asyncio
from collections import defaultdict
from dataclasses import replace
from datetime import UTC, datetime

from airflow_provider_kueue.jobs.common.job import Defaults
from airflow_provider_kueue.kueue import well_known
from airflow_provider_kueue.lifecycle import shared_runs
from airflow_provider_kueue.lifecycle.cancel import finish_run
from airflow_provider_kueue.runtime import offline
from airflow_provider_kueue.state.record import Verdict
from airflow_provider_kueue.state.run import RunWorkload
from tests.chaos.tasks import Tasks
from tests.soak.dags import soak
from tests.soak.nodes import exit_code_of

STEPS = 3
OF_A_KILLED_TRY = ("Cancelled", "WorkloadDeleted", "SubmissionIncomplete")
SHARED = ("session.submit", "cluster.submit")
KINDS = {
    **soak.jobs.task_dict,
    **{name: soak.others.task_dict[name] for name in ("sql", "function", *SHARED)},
}


class DirectRuns(Tasks):
    """Each is translated by its real operator, and then has only a stand-in for its task."""

    def __init__(self, tenant):
        super().__init__(tenant, pod_log="never")
        self._clusters = {}

    async def run(self, cluster, name, kind):
        ref = await self.submit(cluster, *self._translate(name, kind))
        tracking = asyncio.create_task(self.track(cluster, ref))
        if kind in SHARED:
            await self._use(cluster, ref, is_cluster=kind == "cluster.submit")
        await tracking

    async def _use(self, cluster, ref, is_cluster):
        """As the other tasks of its group do."""
        await shared_runs.join_queue(cluster, ref)
        workload = await shared_runs.wait_until(
            cluster, ref, lambda it: it.is_ready or it.has_ended
        )
        if workload and not workload.has_ended:
            for _ in range(STEPS):
                await shared_runs.mark_used(cluster, workload)
                await asyncio.sleep(0.5)
            if is_cluster:
                spec, policy = self._translate(f"{ref.name}-job", "pod")
                self._clusters[spec.name] = ref.name
                on_it = replace(spec, runs_on=ref.name)
                await self.track(cluster, await self.submit(cluster, on_it, policy))
        await finish_run(cluster, ref, Verdict(fault=None, reason="Stopped", message="Done"))

    def _translate(self, name, kind):
        task = KINDS[kind].prepare_for_execution()
        context = offline._context(task, datetime.now(UTC), None)
        context["ti"] = context["task_instance"] = offline._TaskInstance(context, -1, {})
        defaults = Defaults(self._tenant.namespace)
        return task._build_spec(context, name=name, defaults=defaults), task._policy()

    def wrong_verdicts(self, nodes, faults):
        for name, report in self.reports.items():
            verdict = report.verdict
            if verdict.reason in ("ClusterEnded", "ClusterNotReady"):
                is_right = name in self._clusters and _was_disturbed(
                    self.reports.get(self._clusters[name])
                )
            elif verdict.reason == "Stopped":
                is_right = "-shared-" in name and name not in self._clusters
            else:
                is_right = is_true(name, verdict, report.summary.driver_pod, nodes, faults)
            if not is_right:
                yield f"{name} exits {exit_code_of(name)}, but: {verdict}"


def _was_disturbed(cluster):
    """A cluster without a report was cancelled."""
    if cluster is None or cluster.verdict.reason != "Stopped":
        return True
    return any(event.kind == "evicted" for event in cluster.summary.history)


def is_true(name, verdict, main_pod, nodes, faults):
    if verdict.reason == "PodDeleted":
        return verdict.pod in faults.deleted_pods
    if verdict.reason == "CancelledByUser":
        return name in faults.cancelled_runs
    code = exit_code_of(name)
    has_ended = (verdict.pod or main_pod) in nodes.ran_to_its_end
    return has_ended and verdict.exit_code == code and verdict.succeeded == (code == 0)


class AirflowRuns:
    """A job that fails is retried under a new name, until one with exit code 0 comes up."""

    def __init__(self, airflow):
        self._airflow, self._dag_runs = airflow, []

    def trigger(self):
        self._dag_runs.append(self._airflow.api.trigger("soak"))

    def have_ended(self):
        return all(run.state() in ("success", "failed") for run in self._dag_runs)

    def judge(self, tenant, nodes, faults):
        """Returns how many runs there were, the wrong verdicts, and the duplicate jobs."""
        by_task, wrong, duplicates = defaultdict(dict), [], []
        for raw in tenant.auditor.states("Workload"):
            if well_known.TASK in raw["metadata"].get("labels", {}):
                origin = (workload := RunWorkload(raw)).plan.origin
                by_task[origin.run_id, origin.task_id][workload.name] = workload
        for dag_run in self._dag_runs:
            for task, instance in dag_run.tasks().items():
                runs, what = by_task[dag_run.run_id, task], f"{dag_run.run_id}.{task}"
                verdicts = {
                    name: it.record.verdict for name, it in runs.items() if it.record.verdict
                }
                succeeded = [name for name, verdict in verdicts.items() if verdict.succeeded]
                if len(succeeded) > 1:
                    duplicates.append(f"{what} succeeded as {succeeded}")
                if instance.state == "success":
                    result = dag_run.xcom(task)
                    name = result["workload"]
                    is_right = (
                        exit_code_of(name) == 0 and result["driver_pod"] in nodes.ran_to_its_end
                    )
                else:
                    # A person's cancellation is not retried.
                    gave_up = instance.try_number > soak.DEFAULTS["retries"]
                    is_right = not succeeded and (gave_up or runs.keys() & faults.cancelled_runs)
                for name, verdict in verdicts.items():
                    main_pod = runs[name].main_member.pod_name(name)
                    if verdict.reason not in OF_A_KILLED_TRY:
                        is_right = is_right and is_true(name, verdict, main_pod, nodes, faults)
                if not is_right:
                    wrong.append(f"{what} is {instance}, after {verdicts}")
        return sum(map(len, by_task.values())), wrong, duplicates

"""The objects that a run creates."""

import dataclasses
import math
from collections.abc import Mapping, Sequence

from airflow_provider_kueue.kube.objects import Json, patched
from airflow_provider_kueue.kueue import pod_sets, well_known
from airflow_provider_kueue.kueue.pod_sets import Priority, without_overhead
from airflow_provider_kueue.kueue.roles import Role, RoleRules, RunSpec
from airflow_provider_kueue.kueue.workloads import API_VERSIONS, Workload
from airflow_provider_kueue.reconcile import time_limit
from airflow_provider_kueue.state.job_hash import fingerprint, job_hash
from airflow_provider_kueue.state.plan import GrowthPlan, Origin, Plan, RolePlan
from airflow_provider_kueue.state.policy import Policy
from airflow_provider_kueue.state.record import Member, Record

# Half of what annotations may take, which leaves the rest to the plan.
_FIRST_RECORD_BYTES = 128 * 1024


def render(spec: RunSpec, policy: Policy | None = None) -> list[Json]:
    """Every object of the run, less what only a cluster can fill in: UIDs and priority values."""
    pod_sets.check(spec)
    classes = (role.growth.priority_class for role in spec.roles if role.growth)
    priorities = {name: Priority(name=name) for name in classes if name}
    plan = plan_for(spec, policy or Policy(), None, priorities)
    members = members_of(spec)
    priority = Priority(name=spec.priority_class)
    return [
        *first_pods(spec, plan, members),
        workload(spec, plan, Record(members=members), priority, API_VERSIONS[0]),
        *attachments(spec, None),
        *aliases(spec, None),
    ]


def preview(spec: RunSpec, policy: Policy | None = None) -> list[Json]:
    """The objects to show to a person: the Secret's values are left out."""

    def redacted(secret: Json) -> Json:
        keys = [*secret.get("data", ()), *secret.get("stringData", ())]
        shown = {key: value for key, value in secret.items() if key != "data"}
        return shown | {"stringData": dict.fromkeys(keys, "***")}

    return [redacted(it) if it["kind"] == "Secret" else it for it in render(spec, policy)]


def plan_for(
    spec: RunSpec, policy: Policy, origin: Origin | None, priorities: Mapping[str, Priority]
) -> Plan:
    """`priorities` has the resolved classes that roles grow with."""
    limit = policy.timeouts.run
    return Plan(
        kind=spec.kind,
        roles={role.name: _role_plan(role, priorities) for role in spec.roles},
        policy=policy,
        id_label=spec.id_label,
        run_seconds=math.ceil(limit.total_seconds()) if limit else spec.max_run_seconds,
        fingerprint=fingerprint(spec, policy),
        job_hash=job_hash(spec, policy),
        origin=origin,
        idle_seconds=spec.idle_seconds,
        ui_port=spec.ui_port,
        usual_seconds=spec.usual_seconds,
        reads_all_records=True,
    )


def members_of(spec: RunSpec) -> list[Member]:
    return [
        Member(role=role.name, index=index if role.count > 1 else None)
        for role in spec.roles
        if not role.generated
        for index in range(role.count)
    ]


def first_pods(spec: RunSpec, plan: Plan, members: list[Member]) -> list[Json]:
    templates = {role.name: _template(spec, plan, role) for role in spec.roles}
    return [
        member_pod(templates[each.role], plan, each, spec.name, spec.namespace) for each in members
    ]


def member_pod(
    template: Json,
    plan: Plan,
    member: Member,
    run: str,
    namespace: str,
    owner: Workload | None = None,
) -> Json:
    if variations := plan.roles[member.role].variations:
        template = patched(template, variations[member.index or 0])
    metadata = template["metadata"] | {"name": member.pod_name(run), "namespace": namespace}
    metadata["labels"] = metadata["labels"] | {well_known.INDEX: str(member.index or 0)}
    spec = template["spec"]
    if owner:  # The template is then a pod set's.
        metadata["ownerReferences"] = [owner.owner_reference()]
        spec = without_overhead(spec)
    if spec.get("subdomain"):
        spec = {"hostname": member.hostname} | spec
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def sample_pod(spec: RunSpec, role: Role) -> Json:
    """A pod of a generated role, much as the driver will create it. It is only for a dry run."""
    template = well_known.gated(role.sample or role.template, spec.name, role.name)
    identity = {"generateName": f"{spec.name}-{role.name}-", "namespace": spec.namespace}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": template["metadata"] | identity,
        "spec": template["spec"] | {"restartPolicy": "Never"},
    }


def workload(
    spec: RunSpec,
    plan: Plan,
    record: Record,
    priority: Priority,
    version: str,
    admitted: Mapping[str, Sequence[Json]] | None = None,
) -> Json:
    """Its pod sets hold the whole templates, from which any runner can make fresh pods.

    `admitted` has, by role, the pod specs that the API server returned.
    """
    fields: Json = {
        "queueName": spec.queue_name,
        "podSets": [
            pod_sets.pod_set(role, _template(spec, plan, role), (admitted or {}).get(role.name, ()))
            for role in spec.roles
        ],
        **priority.fields(version),
    }
    if seconds := time_limit.kueue_backstop(plan, fields["podSets"]):
        fields["maximumExecutionTimeSeconds"] = seconds
    # A shared run never exits, so it may take no quota until something is there to end it.
    awaits_tracking = spec.idle_seconds is not None and not spec.suspended
    if spec.suspended or awaits_tracking:
        fields["active"] = False
    metadata = {
        "name": spec.name,
        "namespace": spec.namespace,
        "labels": {
            **spec.labels,
            well_known.RUN: spec.name,
            **_origin_labels(plan.origin),
            **({well_known.RUNS_ON: plan.runs_on.name} if plan.runs_on else {}),
        },
        "annotations": {
            **spec.annotations,
            **({well_known.UNTRACKED: "true"} if awaits_tracking else {}),
            well_known.PLAN: plan.model_dump_json(),
            well_known.RECORD: record.dump(_FIRST_RECORD_BYTES),
        },
    }
    return {"apiVersion": version, "kind": "Workload", "metadata": metadata, "spec": fields}


def attachments(spec: RunSpec, owner: Workload | None) -> list[Json]:
    return [_attached(manifest, spec, owner) for manifest in spec.attachments]


def aliases(spec: RunSpec, owner: Workload | None) -> list[Json]:
    return [_attached(manifest, spec, owner) for manifest in spec.aliases]


def _attached(manifest: Json, spec: RunSpec, owner: Workload | None) -> Json:
    metadata = manifest["metadata"] | {"namespace": spec.namespace}
    metadata["labels"] = (metadata.get("labels") or {}) | {well_known.RUN: spec.name}
    if owner:
        metadata["ownerReferences"] = [owner.owner_reference()]
    return manifest | {"metadata": metadata}


def _template(spec: RunSpec, plan: Plan, role: Role) -> Json:
    if role.generated:
        return role.template
    template = well_known.gated(role.template, spec.name, role.name)
    metadata = template["metadata"]
    # Together these two keep Kueue's pod integration from queueing the pod, or any pod that it
    # controls, a second time.
    labels = (
        metadata["labels"] | {well_known.QUEUE_NAME: spec.queue_name} | _origin_labels(plan.origin)
    )
    annotations = (metadata.get("annotations") or {}) | {
        well_known.SUSPENDING_PARENT: well_known.OWNER
    }
    return {
        "metadata": {"labels": labels, "annotations": annotations},
        "spec": template["spec"] | {"restartPolicy": "Never"},
    }


def _origin_labels(origin: Origin | None) -> dict[str, str]:
    return origin.labels if origin else {}


def _role_plan(role: Role, priorities: Mapping[str, Priority]) -> RolePlan:
    growth = None
    if role.growth:
        priority = priorities.get(role.growth.priority_class or "")
        growth = GrowthPlan(max_count=role.growth.max_count, priority=priority)
    rules = {each.name: getattr(role, each.name) for each in dataclasses.fields(RoleRules)}
    if not role.count:
        rules["ready_count"] = 0
    return RolePlan(**rules, growth=growth)

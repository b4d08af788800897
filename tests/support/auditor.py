"""An independent witness that pods never exceed their run's admission, or their queue's quota.

It records every state of a namespace's pods and Workloads and of the ClusterQueues, and replays
them in etcd's order. A pod that is being stopped counts until it has stopped.
"""

import json
import threading
import time
from collections import Counter, defaultdict

import httpx
from kubernetes.utils import parse_quantity

from tests.support.admin import holds, path_of
from tests.support.waiting import wait_for

RUN = "airflow-kueue/run"
ROLE = "kueue.x-k8s.io/pod-group-role"
KINDS = ("Pod", "Workload", "ClusterQueue")


def version(item):
    return int(item["metadata"]["resourceVersion"])


def uses_resources(pod):
    status = pod.get("status", {})
    containers = status.get("containerStatuses") or ()
    exited = containers and all("terminated" in each["state"] for each in containers)
    never_will = "deletionTimestamp" in pod["metadata"] and not pod["spec"].get("nodeName")
    ended = status.get("phase") in ("Succeeded", "Failed") or exited or never_will
    return not pod["spec"].get("schedulingGates") and not ended


def requests_of(pod):
    sidecars = [each for each in pod["spec"].get("initContainers", ()) if each.get("restartPolicy")]
    total = Counter()
    for container in (*pod["spec"]["containers"], *sidecars):
        requests = container.get("resources", {}).get("requests", {})
        total.update({name: parse_quantity(amount) for name, amount in requests.items()})
    return total


def admitted_for(workload):
    total = Counter()
    if not holds(workload, "Admitted") or holds(workload, "Finished"):
        return total
    status = workload["status"]
    reclaimed = {each["name"]: each["count"] for each in status.get("reclaimablePods", ())}
    for share in status["admission"]["podSetAssignments"]:
        held = share["count"] - reclaimed.get(share["name"], 0)
        for name, amount in share.get("resourceUsage", {}).items() if held else ():
            total[name] += parse_quantity(amount) * held / share["count"]
    return total


def pool_of(queue):
    """Queues in a cohort lend each other quota, so they are audited as one."""
    return queue["spec"].get("cohortName") or queue["metadata"]["name"]


def quota_of(queue):
    total = {}
    for group in queue["spec"].get("resourceGroups", ()):
        for each in (each for flavor in group["flavors"] for each in flavor["resources"]):
            total[each["name"]] = total.get(each["name"], 0) + parse_quantity(each["nominalQuota"])
    return total


class Auditor:
    def __init__(self, admin, namespace):
        self._admin, self._namespace = admin, namespace
        self._events = []
        self._gaps = []
        self._seen_at = {}
        self._present = {kind: {} for kind in KINDS}
        self._closing = False
        self.excused = set()
        """Names of runs and pods that a test itself puts outside their quota."""
        for kind in KINDS:
            listed = admin.request("GET", path_of(kind, namespace))
            start = version(listed)
            for item in listed["items"]:
                self._note(version(item), False, item | {"kind": kind})
            threading.Thread(target=self._record, args=(kind, start), daemon=True).start()

    def close(self):
        self._closing = True

    def states(self, kind, name=None):
        """Every state seen of the objects of a kind, oldest first, deleted objects included."""
        self._catch_up()
        items = (item for _, _, item in self._in_order() if item["kind"] == kind)
        return [item for item in items if name in (None, item["metadata"]["name"])]

    def peak(self, resource):
        """The most that the namespace's ungated pods ever requested at once."""
        totals = (
            sum(requests_of(pod)[resource] for run in runs.values() for pod in _live_pods(run))
            for _, _, runs in self._replay()
        )
        return max(totals, default=0)

    def reserved_hours(self, run):
        """By resource, going by when each state of the run's Workloads arrived here."""
        hours, held, since = Counter(), Counter(), 0
        for at, name, runs in self._replay():
            if name == run:
                now = max(since, self._seen_at[at])
                hours.update({key: float(it) * (now - since) / 3600 for key, it in held.items()})
                workloads = (item for item in runs[run].values() if item["kind"] == "Workload")
                held, since = sum(map(admitted_for, workloads), Counter()), now
        seconds = time.monotonic() - since
        hours.update({key: float(it) * seconds / 3600 for key, it in held.items()})
        return hours

    def runs_with_two_drivers(self):
        def drivers(objects):
            return sum(pod["metadata"]["labels"][ROLE] == "driver" for pod in _live_pods(objects))

        return {
            name
            for at, name, runs in self._replay()
            if not self._in_gap(at) and drivers(runs[name]) > 1
        }

    def violations(self):
        return self._beyond_admission() + self._beyond_quota()

    def _beyond_quota(self):
        """Lowering a quota evicts nothing, so the one that counts is that of the last admission."""
        self._catch_up()
        queues, limits, pool_by_run, reserving, pods, found = {}, {}, {}, set(), {}, []
        for at, deleted, item in self._in_order():
            name, uid = item["metadata"]["name"], item["metadata"]["uid"]
            run = item["metadata"].get("labels", {}).get(RUN)
            if item["kind"] == "ClusterQueue":
                queues[name] = item
            elif item["kind"] == "Workload":
                if not (admission := item.get("status", {}).get("admission")):
                    reserving.discard(uid)
                elif uid not in reserving and admission["clusterQueue"] in queues:
                    reserving.add(uid)
                    pool = pool_by_run[run] = pool_of(queues[admission["clusterQueue"]])
                    limits[pool] = Counter()
                    for queue in (each for each in queues.values() if pool_of(each) == pool):
                        limits[pool].update(quota_of(queue))
            elif deleted or not uses_resources(item) or {run, name} & self.excused:
                pods.pop(uid, None)
            elif run and run in pool_by_run and uid not in pods:
                pool = pool_by_run[run]
                pods[uid] = pool, name, requests_of(item)
                running = {name: requests for its, name, requests in pods.values() if its == pool}
                used, quota = sum(running.values(), Counter()), dict(limits[pool])
                if any(used[each] > quota[each] for each in quota) and not self._in_gap(at):
                    found.append(f"at {at}, {[*running]} request {dict(used)}; {pool} has {quota}")
        return found

    def _beyond_admission(self):
        found = []
        for at, name, runs in self._replay():
            if name in self.excused or self._in_gap(at):
                continue
            pods = [
                pod for pod in _live_pods(runs[name]) if pod["metadata"]["name"] not in self.excused
            ]
            workloads = [item for item in runs[name].values() if item["kind"] == "Workload"]
            used = sum(map(requests_of, pods), Counter())
            admitted = sum(map(admitted_for, workloads), Counter())
            if used - admitted:
                names = [pod["metadata"]["name"] for pod in pods]
                found.append(f"at {at}, {names} request {dict(used)}; admitted: {dict(admitted)}")
        return found

    def _in_gap(self, at):
        return any(start <= at <= end for start, end in self._gaps)

    def _replay(self):
        self._catch_up()
        runs = defaultdict(dict)
        for at, deleted, item in self._in_order():
            run, uid = item["metadata"].get("labels", {}).get(RUN), item["metadata"]["uid"]
            if run:
                runs[run][uid] = item
                if deleted:
                    del runs[run][uid]
                yield at, run, runs

    def _in_order(self):
        """Up to the point that all the watches are known to have reached."""
        return sorted(
            (each for each in self._events if each[0] <= self._horizon), key=lambda each: each[0]
        )

    def _catch_up(self):
        lists = {kind: self._admin.request("GET", path_of(kind, self._namespace)) for kind in KINDS}
        self._horizon = min(map(version, lists.values()))
        for kind, listed in lists.items():
            wait_for(
                lambda kind=kind, listed=listed: self._has_reached(kind, listed), interval=0.02
            )

    def _has_reached(self, kind, listed):
        latest = {item["metadata"]["uid"]: at for at, _, item in list(self._events)}
        wanted = {item["metadata"]["uid"]: version(item) for item in listed["items"]}
        lingering = (uid for uid in list(self._present[kind]) if uid not in wanted)
        return all(latest.get(uid, 0) >= at for uid, at in wanted.items()) and all(
            latest.get(uid, 0) > version(listed) for uid in lingering
        )

    def _record(self, kind, at):
        path = path_of(kind, self._namespace)
        while not self._closing:
            query = {
                "watch": "true",
                "resourceVersion": at,
                "timeoutSeconds": 20,
                "allowWatchBookmarks": "true",
            }
            try:
                with self._admin.http.stream("GET", path, params=query) as response:
                    for event in map(json.loads, response.raise_for_status().iter_lines()):
                        if event["type"] == "ERROR":
                            at = self._bridge_gap(kind, at)
                            break
                        at = version(event["object"])
                        if event["type"] != "BOOKMARK":
                            self._note(at, event["type"] == "DELETED", event["object"])
            except (httpx.HTTPError, AssertionError, ValueError):
                threading.Event().wait(0.2)  # the API server is restarting

    def _bridge_gap(self, kind, start):
        """A restarted API server has no history, so the order of what was missed is lost."""
        listed = self._admin.request("GET", path_of(kind, self._namespace))
        end = version(listed)
        self._gaps.append((start, end))
        items = {item["metadata"]["uid"]: item | {"kind": kind} for item in listed["items"]}
        for uid, item in (self._present[kind] | items).items():
            self._note(end, uid not in items, item)
        return end

    def _note(self, at, deleted, item):
        self._seen_at.setdefault(at, time.monotonic())
        self._events.append((at, deleted, item))
        present = self._present[item["kind"]]
        present[item["metadata"]["uid"]] = item
        if deleted:
            del present[item["metadata"]["uid"]]


def _live_pods(objects):
    return [item for item in objects.values() if item["kind"] == "Pod" and uses_resources(item)]

"""A home-grown driver creates its own workers, of two roles, inside one reservation.

The driver needs only Python and the right to create and read pods, which deploy/rbac.yaml gives
to the service account `spark-driver`.
"""

from airflow.sdk import DAG

from airflow_provider_kueue import KueuePodGroupOperator, PodRole

DRIVER = """
import json, os, ssl, time
from urllib.request import Request, urlopen

ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"
TLS = ssl.create_default_context(cafile=f"{ACCOUNT}/ca.crt")
PODS = f"https://kubernetes.default.svc/api/v1/namespaces/{open(f'{ACCOUNT}/namespace').read()}/pods"
WORKERS = json.loads(os.environ["POD_GROUP_WORKERS"])


def call(url, body=None):
    headers = {"Content-Type": "application/json"}
    headers["Authorization"] = "Bearer " + open(f"{ACCOUNT}/token").read()
    data = body and json.dumps(body).encode()
    return json.load(urlopen(Request(url, data, headers), context=TLS))


def start(role, expression):
    pod = WORKERS[role]["pod"]  # It has the labels and gates that make it count as this role.
    script = f"print({expression}, file=open('/dev/termination-log', 'w'))"
    pod["spec"]["containers"][0]["command"] = ["python3", "-c", script]
    return call(PODS, pod)["metadata"]["name"]


def answer(name):
    while (status := call(f"{PODS}/{name}")["status"])["phase"] in ("Pending", "Running"):
        time.sleep(0.5)
    return int(status["containerStatuses"][0]["state"]["terminated"]["message"])


count = WORKERS["mapper"]["count"]
mappers = [start("mapper", f"sum(n * n for n in range({i}, 1001, {count}))") for i in range(count)]
reducer = start("reducer", f"sum({[answer(name) for name in mappers]})")
print(f"Result: the sum of squares up to 1000 is {answer(reducer)}")
"""

with DAG("python_driver", params={"image": "python:3.13-slim", "queue": "analytics"}):
    KueuePodGroupOperator(
        task_id="map_reduce",
        queue_name="{{ params.queue }}",
        roles=[
            PodRole(
                name="driver",
                image="{{ params.image }}",
                cmds=["python3", "-c", DRIVER],
                service_account_name="spark-driver",
                container_resources={"requests": {"cpu": "200m", "memory": "64Mi"}},
            ),
            PodRole(
                name="mapper",
                generated=True,
                count=2,
                image="{{ params.image }}",
                container_resources={"requests": {"cpu": "500m", "memory": "64Mi"}},
            ),
            PodRole(
                name="reducer",
                generated=True,
                image="{{ params.image }}",
                container_resources={"requests": {"cpu": "100m", "memory": "128Mi"}},
            ),
        ],
    )

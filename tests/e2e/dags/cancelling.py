"""Tasks that wait until a user marks or clears them."""

from airflow.sdk import DAG

from tests.e2e.jobs import job, sensor

ACTIONS = ("failed", "success", "cleared")

with DAG("cancelled_operators"):
    for action in ACTIONS:
        for phase in ("queued", "running"):
            job(f"deferred_{phase}_{action}", phase, workers=1)
            job(f"blocking_{phase}_{action}", phase, workers=1, deferrable=False)

with DAG("cancelled_sensors"):
    for action in ACTIONS:
        sensor(f"deferred_queued_{action}", "deferred", "queued")
        sensor(f"deferred_running_{action}", "deferred")
        sensor(f"poke_running_{action}", "poke")

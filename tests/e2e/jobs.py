"""Tasks for the DAGs in dags/: the real operator and sensor, on tiny pods instead of Spark."""

import itertools
import os
import signal
from dataclasses import replace

from airflow_provider_kueue import KueueSparkDriverSensor
from airflow_provider_kueue.kube.api import Api
from sandbox.images import Images
from tests.support import puppets
from tests.support.tasks import PuppetOperator

# Seconds of execution_timeout; see `Stage.trigger_in_time`.
LIMITS = (25, 75, 200)

SENSOR_MODES = {
    "deferred": {},
    "poke": {"mode": "poke"},
    # Airflow fails a task that is queued again before its scheduler has seen the worker exit.
    "reschedule": {"mode": "reschedule", "poke_interval": 15},
}


def shape(script=puppets.OBEY, **spec):
    return puppets.template(Images.tiny, script, cpu="10m", **spec)


def job(task_id, phase="running", script=puppets.OBEY, *, workers=0, **arguments):
    """A task whose run gets as far as `queued`, `starting` or `running`."""
    selector = {"nodeSelector": {"no-such": "node"}} if phase == "starting" else {}
    roles = [puppets.driver(shape(script, **selector))]
    if workers:
        roles.append(puppets.workers(shape(), workers))
    queue = "full" if phase == "queued" else "main"
    return PuppetOperator(task_id=task_id, roles=roles, queue_name=queue, **arguments)


def sensor(task_id, mode, phase="running", script=puppets.OBEY, **arguments):
    """A sensor, after the task `submit_<task_id>` that hands it a run."""
    submit = job(f"submit_{task_id}", phase, script, wait_until="submitted")
    return KueueSparkDriverSensor(
        task_id=task_id, run=submit.output, **SENSOR_MODES[mode], **arguments
    )


def die_on_first_try(context, result=None):
    if context["ti"].try_number == 1:
        os.kill(os.getpid(), signal.SIGKILL)


class DoomedOperator(PuppetOperator):
    """Its first try is SIGKILLed after that many API writes, or after the last: the deletion."""

    def __init__(self, *, writes, **kwargs):
        super().__init__(roles=[puppets.driver(shape("sleep 2"))], queue_name="main", **kwargs)
        self.writes = writes

    def execute(self, context):
        if context["ti"].try_number == 1:
            self._doom()
        return super().execute(context)

    def _build_spec(self, context, *, name, defaults):
        spec = super()._build_spec(context, name=name, defaults=defaults)
        secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}}
        return replace(spec, attachments=(secret,))

    def _doom(self):
        send, count = Api.send, itertools.count(1)

        async def send_and_die(api, request):
            answer = await send(api, request)
            last = request.method == "DELETE" and "/workloads/" in request.path
            if last or (request.method != "GET" and next(count) == self.writes):
                self.log.info("Dying after %s %s", request.method, request.path)
                os.kill(os.getpid(), signal.SIGKILL)
            return answer

        Api.send = send_and_die

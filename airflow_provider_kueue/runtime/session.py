"""A step in a session: it runs on the worker, as a Spark Connect client of the session's driver."""

import asyncio
import sys
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from typing import Any
from unittest.mock import patch

from airflow.sdk.log import mask_secret

from airflow_provider_kueue.compat import AirflowException
from airflow_provider_kueue.exceptions import KueueApplicationError
from airflow_provider_kueue.history.causes import Run, find_step_cause
from airflow_provider_kueue.jobs.common.credentials import secret_name
from airflow_provider_kueue.jobs.kinds import CONNECT_PORT, CONNECT_TOKEN_KEY, NEEDS_SPARK_4
from airflow_provider_kueue.jobs.spark.steps.program import describe_failure
from airflow_provider_kueue.kube import port_forward
from airflow_provider_kueue.kube.errors import ClusterError, UnavailableError
from airflow_provider_kueue.kube.objects import PODS, Request
from airflow_provider_kueue.kube.pacing import retry
from airflow_provider_kueue.kueue.roles import SpecError
from airflow_provider_kueue.lifecycle import shared_runs
from airflow_provider_kueue.lifecycle.cluster import Cluster, ClusterCall
from airflow_provider_kueue.lifecycle.masking import read_secret
from airflow_provider_kueue.lifecycle.progress_log import Log
from airflow_provider_kueue.runtime.shared_run import SharedRun
from airflow_provider_kueue.state.report import Summary
from airflow_provider_kueue.state.run import RunWorkload
from airflow_provider_kueue.status.failures import Failure

NEEDS_CLIENT = "needs a Spark Connect client on the worker; install airflow-provider-kueue[connect]"

# The client picks a query up again after a lost connection. It tries once a second, this often.
_RECONNECTIONS = 120
# Airflow sends SIGKILL five seconds after SIGTERM.
_WAIT_WHEN_KILLED = 3


class SessionStep:
    def __init__(
        self, session: SharedRun, workload: RunWorkload, log: Log, *, direct: bool
    ) -> None:
        self._session = session
        self._workload = workload
        self._log = log
        self._direct = direct
        self._url: Future[str] = Future()
        self._spark: Any = None
        self._may_reconnect = True
        self._killed = False
        self._connection_error: Exception | None = None

    def run(self, work: Callable[[Any], Any], conf: Mapping[str, str], file: str) -> Any:
        """`work` gets a SparkSession of its own. `file` is where its traceback starts."""
        connection = ClusterCall(self._session.config, self._stay_connected)
        try:
            self._spark = self._connect()
            self._prepare(conf)
            if self._killed:
                raise InterruptedError
            value = work(self._spark)
        except (AirflowException, SpecError):  # Such as a function's AirflowSkipException.
            raise
        except Exception as error:
            raise self._error_for(error, file) from None
        finally:
            self._close()
            connection.cancel()
        with suppress(ClusterError):  # The step has succeeded, whatever becomes of the session.
            self._mark_used()
        return value

    def kill(self) -> None:
        """On another thread, as a signal handler may have interrupted the client's own call."""
        self._killed = True
        closing = threading.Thread(target=self._close, daemon=True)
        closing.start()
        closing.join(_WAIT_WHEN_KILLED)

    def _connect(self) -> Any:
        # Under `python -c` with no prompt, PySpark 4.3 takes itself for a doctest, and exits.
        with patch.object(sys, "ps1", "", create=True):
            from pyspark.sql.connect.client import DefaultChannelBuilder
        from pyspark.sql.connect.client.retries import DefaultPolicy
        from pyspark.sql.connect.session import SparkSession

        # gRPC would send even a loopback connection to $https_proxy.
        channel = DefaultChannelBuilder(self._url.result(), [("grpc.enable_http_proxy", 0)])
        mask_secret(channel.get("authorization").removeprefix("Bearer "))
        spark = SparkSession.builder.channelBuilder(channel).create()
        policy = DefaultPolicy(max_retries=_RECONNECTIONS, max_backoff=1000)
        is_transient = policy.can_retry
        policy.can_retry = lambda error: self._may_reconnect and is_transient(error)
        spark.client.set_retry_policies([policy])
        return spark

    def _prepare(self, conf: Mapping[str, str]) -> None:
        if (version := self._spark.version).startswith("3."):
            raise SpecError(f"image: the session runs Spark {version}, but {NEEDS_SPARK_4}")
        for key, value in conf.items():
            try:
                self._spark.conf.set(key, value)
            except Exception as error:
                if "CANNOT_MODIFY" not in str(error):
                    raise
                self._log.warning("conf: %s is ignored, as it is fixed; set it on the session", key)

    def _close(self) -> None:
        """It cancels this step's Spark jobs and no others, and then the step can start none."""
        self._may_reconnect = False
        if self._spark:
            with suppress(Exception):
                self._spark.interruptAll()
            self._spark.stop()

    def _error_for(self, error: Exception, file: str) -> Exception:
        """Spark may report that its executors have gone before our watch reports the eviction."""
        if self._killed:
            return ClusterError("The task was stopped, and its Spark jobs cancelled")
        with suppress(ClusterError):
            if not self._is_as_it_was(workload := self._mark_used()):
                loss = self._session.describe_loss(workload)
                return ClusterError(f"The step was cut short: {loss}")
        is_unavailable = "StatusCode.UNAVAILABLE" in f"{error} {error.__cause__}"
        if isinstance(error, ClusterError) or is_unavailable or not self._may_reconnect:
            return ClusterError(f"The session can't be reached: {self._connection_error or error}")
        report = describe_failure(error, file)
        # The cause goes only to the task's log, which Airflow masks.
        run = Run(roles=Summary.of(self._workload).roles, is_spark=True, may_quote=True)
        return KueueApplicationError(str(Failure.of(find_step_cause(run, report, None), report)))

    def _mark_used(self) -> RunWorkload | None:
        return self._session.call(lambda cluster: shared_runs.mark_used(cluster, self._workload))

    def _is_as_it_was(self, workload: RunWorkload | None) -> bool:
        return bool(
            workload
            and workload.is_ready
            and workload.record.attempt == self._workload.record.attempt
        )

    async def _stay_connected(self, cluster: Cluster) -> None:
        """Returning closes the client's connections, which fails whatever it waits for."""
        workload, refused = self._workload, asyncio.Event()

        def on_error(error: ClusterError) -> None:
            self._connection_error = error
            if not isinstance(error, UnavailableError):
                refused.set()

        tasks: list[asyncio.Task[Any]] = []
        try:
            secret = await read_secret(cluster.api, workload.namespace, secret_name(workload.name))
            async with port_forward.local_port(await self._relay(cluster), on_error) as port:
                # As `token=`, the client would insist on TLS.
                header = f"authorization=Bearer%20{secret[CONNECT_TOKEN_KEY]}"
                self._url.set_result(f"sc://127.0.0.1:{port}/;{header}")
                waits = (
                    shared_runs.wait_until(
                        cluster, workload.ref, lambda it: not self._is_as_it_was(it)
                    ),
                    shared_runs.keep_marking_used(cluster, workload),
                    refused.wait(),
                )
                tasks = [asyncio.create_task(each) for each in waits]
                ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                self._may_reconnect = False
                ended.pop().result()
        except Exception as error:
            self._connection_error = error
            if not self._url.done():
                self._url.set_exception(error)
        finally:
            for task in tasks:
                task.cancel()

    async def _relay(self, cluster: Cluster) -> port_forward.Relay:
        namespace = self._workload.namespace
        driver = self._workload.main_member.pod_name(self._workload.name)
        if not self._direct:
            return port_forward.through_api_server(cluster.api, namespace, driver, CONNECT_PORT)
        pod = await retry(lambda: cluster.api.send(Request("GET", PODS.path(namespace, driver))))
        return port_forward.directly(pod["status"]["podIP"], CONNECT_PORT)

"""The user's choices about how a run is handled, as opposed to what it runs."""

from datetime import timedelta
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

OnEviction = Literal["requeue", "fail"]
KeepPods = Literal["never", "on_failure", "always"]
ExecutorLogs = Literal["never", "on_failure", "always"]

_Limit = Annotated[timedelta, Field(gt=timedelta(0))] | None


class Timeouts(BaseModel):
    """A limit for each phase of a run: a timedelta, a number of seconds, or None for no limit."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    queue: _Limit = None
    """One wait for admission."""
    inadmissible: _Limit = timedelta(minutes=1)
    """How long Kueue may keep saying that the job can never be admitted."""
    startup: _Limit = timedelta(minutes=10)
    """From admission until the driver, or each pod that we create, is running."""
    worker_startup: _Limit = timedelta(minutes=10)
    """For the driver to create its first executor or worker, and for each one to start running."""
    run: _Limit = None
    """Time admitted, summed over reruns. The pods are stopped before the quota goes back."""


class Policy(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    timeouts: Timeouts = Field(default_factory=Timeouts)
    on_eviction: OnEviction = "requeue"
    max_reruns: int = Field(default=5, ge=0)
    keep_pods: KeepPods = "never"
    executor_logs: ExecutorLogs = "on_failure"

    def keeps_pods(self, succeeded: bool) -> bool:
        return self.keep_pods == "always" or (self.keep_pods == "on_failure" and not succeeded)

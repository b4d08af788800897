"""A Workload of ours, with the plan and the record that are stored on it."""

import json
import zlib
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from pydantic import BaseModel

from airflow_provider_kueue.kueue import well_known
from airflow_provider_kueue.kueue.workloads import Workload
from airflow_provider_kueue.state.formats import UnreadableError, check_format
from airflow_provider_kueue.state.packing import unpack
from airflow_provider_kueue.state.plan import Plan
from airflow_provider_kueue.state.record import Member, Record
from airflow_provider_kueue.state.usage import Measurement

Document = TypeVar("Document", bound=BaseModel)


@dataclass(frozen=True)
class RunRef:
    """All that it takes to pick a run up."""

    namespace: str
    name: str
    uid: str | None = None
    """The Workload's. Without it, whichever Workload has the name is meant."""


class RunWorkload(Workload):
    """A run's own Workload, or a growth Workload, which has quota for one more of its pods."""

    @property
    def ref(self) -> RunRef:
        return RunRef(self.namespace, self.name, self.uid)

    @property
    def grown_pod(self) -> str | None:
        """The UID of the pod that a growth Workload is for. None for the run's own Workload."""
        return self.labels.get(well_known.GROWTH_FOR)

    @cached_property
    def plan(self) -> Plan:
        return self._read(well_known.PLAN, Plan)

    @cached_property
    def record(self) -> Record:
        final = self.condition(well_known.FINAL_RECORD)
        return self._read(well_known.RECORD, Record, final.message if final else None)

    @cached_property
    def measurement(self) -> Measurement | None:
        """A run can do without one that is damaged."""
        try:
            return self._read(well_known.MEASUREMENT, Measurement)
        except UnreadableError:
            return None

    @property
    def main_member(self) -> Member:
        """The member whose log and name stand for the run: the lead, or else the first."""
        members, roles = self.record.members, self.plan.roles
        return next((member for member in members if roles[member.role].lead), members[0])

    @property
    def has_ended(self) -> bool:
        """Its pods may still be stopping."""
        return bool(self.record.verdict or self.deleting or self.holding("Finished"))

    @property
    def is_ready(self) -> bool:
        """Its pods have started on the admission that it has now."""
        admission = self.record.admission
        if not (admission and self.admitted) or self.record.evicting or self.has_ended:
            return False
        return admission.was_ready and admission.granted_at == self.admitted.since

    @property
    def last_used(self) -> float:
        """When a task last said that it was using this shared run."""
        try:
            return float(self.annotations.get(well_known.LAST_USED, 0))
        except ValueError:
            return 0

    def _read(self, annotation: str, model: type[Document], text: str | None = None) -> Document:
        what = f"the {annotation} annotation of Workload {self.name}"
        try:
            document = unpack(json.loads(text or self.annotations[annotation]))
            check_format(document, what)
            return model.model_validate(document)
        except (LookupError, ValueError, TypeError, AttributeError, zlib.error) as error:
            raise UnreadableError(f"{what} is missing or damaged. Delete the Workload") from error

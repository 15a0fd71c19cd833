"""What `tockwork.testing.run_pipeline` gives."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from tockwork.errors import NotFound
from tockwork.parsing.spelling import suggestion_or_choices

if TYPE_CHECKING:
    from tockwork.api import schemas
    from tockwork.engine.rules.pipelines import PipelineStatus


@dataclass(frozen=True)
class PipelineResult:
    status: PipelineStatus
    runs: list[schemas.Run]
    """Every attempt, and every run that was skipped, in order and as the API shows them."""
    _outputs: Mapping[str, Any] = field(repr=False)
    _jobs: list[str] = field(repr=False)

    def output(self, job: str) -> Any:
        """The output of the job's successful run. Below a `forEach` it is a list in the order of
        the items, with None for one that failed. Raises NotFound, with the cause, without one."""
        check_names([job], self._jobs)
        if job in self._outputs:
            return self._outputs[job]
        last = next((run for run in reversed(self.runs) if run["job"] == job), None)
        if last is None:
            raise NotFound(f"{job} has no output, as it did not run")
        cause = last["error"] or last["reason"]
        raise NotFound(f"{job} has no output, as its run is {last['status']}: {cause}")


def check_names(names: Iterable[str], known: list[str]) -> None:
    for name in names:
        if name not in known:
            advice = suggestion_or_choices(name, known)
            raise NotFound(f"the files have no job named {name!r}{advice}")

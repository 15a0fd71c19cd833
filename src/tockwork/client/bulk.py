"""The client's methods that act on many runs."""

from collections.abc import Callable, Sequence

from tockwork.api.bulk_schemas import RUNS_PER_REQUEST, RunCount
from tockwork.client.calls import Calls, Moment

Progress = Callable[[int], object]
"""Told how many more runs have been dealt with."""


class BulkCalls(Calls):
    def runs_to_cancel(
        self,
        job: str,
        status: str,
        *,
        since: Moment | None = None,
        until: Moment | None = None,
        future: bool = False,
    ) -> list[str]:
        """The ids that `cancel_runs` would take, newest first."""
        path = "jobs", job, "bulk-cancel"
        return list(self._pages(*path, status=status, since=since, until=until, future=future))

    def cancel_runs(
        self,
        job: str,
        status: str,
        *,
        since: Moment | None = None,
        until: Moment | None = None,
        future: bool = False,
        runs: Sequence[str] | None = None,
        on_progress: Progress | None = None,
    ) -> int:
        """Cancels a job's `queued` or `running` runs, and gives their number. `future` adds the
        reminders that are not yet due. `runs` is a list from `runs_to_cancel`, to take instead."""
        if runs is None:
            runs = self.runs_to_cancel(job, status, since=since, until=until, future=future)
        # Newest first, or each would let the next in the wait queue start.
        return self._act(job, "bulk-cancel", status, _by_time(runs)[::-1], on_progress)

    def runs_to_rerun(
        self, job: str, status: str, *, since: Moment | None = None, until: Moment | None = None
    ) -> list[str]:
        """The ids that `rerun_runs` would take, newest first."""
        return list(self._pages("jobs", job, "bulk-rerun", status=status, since=since, until=until))

    def rerun_runs(
        self,
        job: str,
        status: str,
        *,
        since: Moment | None = None,
        until: Moment | None = None,
        runs: Sequence[str] | None = None,
        on_progress: Progress | None = None,
    ) -> int:
        """Reruns, oldest first, the last attempts that have no successful or unfinished rerun, and
        gives their number. `runs` is a list from `runs_to_rerun`, to take instead."""
        if runs is None:
            runs = self.runs_to_rerun(job, status, since=since, until=until)
        return self._act(job, "bulk-rerun", status, _by_time(runs), on_progress)

    def _act(
        self, job: str, action: str, status: str, runs: list[str], on_progress: Progress | None
    ) -> int:
        count = done = 0
        while some := runs[done : done + RUNS_PER_REQUEST]:
            answer = self._call(
                RunCount, "POST", ["jobs", job, action], {"status": status, "runs": some}
            )
            handled = len(some) - answer["remaining"]
            count, done = count + answer["count"], done + handled
            if on_progress:
                on_progress(handled)
        return count


def _by_time(runs: Sequence[str]) -> list[str]:
    """A renamed job's older ids begin with its former name."""
    return sorted(runs, key=lambda run: run.rsplit(".", 2)[1:])

import asyncio
import time

import pytest

from tockwork.actions.attempt import Attempt
from tockwork.importers import convert
from tockwork.jobs.project import load_project
from tockwork.schedule.instants import from_iso, to_iso
from tockwork.schedule.preview import coming_starts
from tockwork.worker.executor import Executor

NOW = from_iso("2029-01-01T00:00Z")


class Moved:
    """An import's result, loaded as a job file."""

    def __init__(self, content, folder, **options):
        self.yaml, self.warnings = convert(content, **options)
        file = folder / "jobs.yaml"
        file.write_text(self.yaml, encoding="utf-8")
        project = load_project([file], now=NOW)
        self.jobs, self.specs = project.definitions, project.specs

    @property
    def spec(self):
        [spec] = self.specs.values()
        return spec

    def times(self, count=3):
        """The slots of all its jobs, to the minute, in UTC."""
        slots = [
            start - spec.timetable.jitter
            for spec in self.specs.values()
            for start in coming_starts(spec.timetable, NOW, count)
        ]
        return [to_iso(slot)[:16] for slot in sorted(slots)[:count]]

    def warned(self, *words):
        return any(all(word in warning for word in words) for warning in self.warnings)

    def run(self):
        """Really runs its one job, as the second attempt of a slot at NOW."""
        attempt = Attempt(
            run_id="run-2",
            job="job",
            attempt=2,
            trigger="schedule",
            scheduled_for=NOW,
            started_at=NOW,
            first_run_id="run-1",
            parent_run=None,
            zone=self.spec.timetable.zone,
            folder=self.spec.folder,
            steps=self.spec.steps,
            timeout=self.spec.timeout,
            data={},
        )

        async def execute():
            executor = Executor({}, save_log=lambda *_: None, now=int, guard_commands=False)
            try:
                return await executor.execute(attempt)
            finally:
                await executor.close()

        return asyncio.run(execute())


@pytest.fixture(scope="session")
def move(tmp_path_factory):
    folder = tmp_path_factory.mktemp("imported")
    return lambda content, **options: Moved(content, folder, **options)


@pytest.fixture(autouse=True)
def machine_in():
    """Gives a function that moves this process to a zone. Tests start in UTC."""
    with pytest.MonkeyPatch.context() as patch:

        def move_to(zone):
            patch.setenv("TZ", zone)
            time.tzset()

        move_to("UTC")
        yield move_to
    time.tzset()

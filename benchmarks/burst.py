"""10,000 trivial Python runs that are due in the same second."""

from collections.abc import Iterator

from benchmarks.burst_timing import Burst, medians, of_jobs, of_seeded, once
from benchmarks.harness import ROUNDS, peer, peer_figures, python
from benchmarks.rows import Row
from benchmarks.seed import add_schedules
from tockwork.engine.commands import control
from tockwork.engine.core import Engine
from tockwork.schedule.instants import SECOND

RUNS = 10_000
NOTHING = {"action": python("nothing")}


def as_jobs() -> Burst:
    return of_jobs(RUNS, python("nothing"))


def with_pgqueuer() -> Burst:
    return Burst(*peer_figures("with_pgqueuer", RUNS))


def as_reminders() -> Burst:
    def seed(engine: Engine, due: int) -> None:
        for number in range(RUNS):
            control.run_at(engine, "remind", due, number, f"customer-{number}")

    return of_seeded(RUNS, {"remind": NOTHING}, seed)


def as_schedules() -> Burst:
    def seed(engine: Engine, due: int) -> None:
        add_schedules(engine, "digest", once(due // SECOND), RUNS)

    return of_seeded(RUNS, {"digest": NOTHING}, seed)


def as_items() -> Burst:
    each = {"kind": "afterParent", "parent": "list", "forEach": "$parent"}
    jobs = {"list": {"action": python("numbers")}, "item": NOTHING | {"schedule": each}}
    return of_seeded(RUNS, jobs, lambda engine, due: control.run_at(engine, "list", due, RUNS))


FORMS = {"reminders": as_reminders, "one job's schedules": as_schedules, "a `forEach`": as_items}


def against_pgqueuer(ours: Burst, theirs: Burst) -> Iterator[Row]:
    for measure, our, their in (
        ("10,000 Python jobs due at once: rate, against pgqueuer", ours.recorded, theirs.recorded),
        ("The same, with outside work added to both times", ours.whole, theirs.whole),
    ):
        detail = f"{RUNS / our:,.0f}/s; {RUNS / their:,.0f}/s"
        yield Row(measure, their / our, "x", detail, must=1, aim=2, higher_is_better=True)
    detail = f"{cpu_per_run(ours)}; {cpu_per_run(theirs)}"
    yield Row("CPU per run, against pgqueuer", ours.cpu / theirs.cpu, "x", detail, must=1, aim=0.5)


def against_sqlite_peers(ours: Burst) -> Row:
    """Each gets the better of its default number of threads and another."""
    apscheduler = max(peer("with_apscheduler", "burst", RUNS, n, "nothing") for n in (10, 1))
    huey = max(peer("with_huey", "burst", RUNS, workers) for workers in (1, 4))
    return Row(
        "The rate with outside work, against the faster of APScheduler and Huey",
        RUNS / ours.whole / max(apscheduler, huey),
        "x",
        f"{RUNS / ours.whole:,.0f}/s; APScheduler {apscheduler:,.0f}/s; Huey {huey:,.0f}/s",
        must=3,
        aim=5,
        higher_is_better=True,
    )


def cpu_per_run(burst: Burst) -> str:
    return f"{1e6 * burst.cpu / RUNS:.0f} µs"


def rows() -> Iterator[Row]:
    trials = as_jobs, with_pgqueuer, *FORMS.values()
    rounds = [[trial() for trial in trials] for _ in range(ROUNDS)]
    ours, pgqueuer, *forms = map(medians, zip(*rounds, strict=True))
    yield from against_pgqueuer(ours, pgqueuer)
    yield against_sqlite_peers(ours)
    for name, form in zip(FORMS, forms, strict=True):
        yield Row(
            f"The burst as {name}: time, against jobs",
            form.recorded / ours.recorded,
            "x",
            f"{form.recorded:.2f} s; {ours.recorded:.2f} s; {cpu_per_run(form)} of CPU a run",
            must=1.25,
            aim=1,
        )

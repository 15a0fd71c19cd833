"""The time from one job's start to its child's, along a chain of trivial Python jobs."""

from collections.abc import Iterator
from statistics import median

from benchmarks.harness import ROUNDS, finished, local_server, peer, python, seconds
from benchmarks.rows import Row

LINKS = 100


def our_hop() -> float:
    jobs = {
        f"link-{n}": {
            "schedule": [{"kind": "afterParent", "parent": f"link-{n - 1}"}] if n else [],
            "action": python("nothing"),
        }
        for n in range(LINKS)
    }
    with local_server(jobs) as server:
        server.client.run("link-0")
        # From the first one's end: like the peers' figures, this leaves out starting a worker.
        ends = [seconds(run["finishedAt"]) for run in finished(server, LINKS)]
    return (max(ends) - min(ends)) / (LINKS - 1)


def rows() -> Iterator[Row]:
    rounds = [
        (our_hop(), peer("with_dbos", LINKS), peer("with_huey", "chain", LINKS, 1))
        for _ in range(ROUNDS)
    ]
    ours, dbos, huey = (1000 * median(one) for one in zip(*rounds, strict=True))
    measure = "`afterParent` hop, against"
    yield Row(
        f"{measure} DBOS's `start_workflow`",
        ours / dbos,
        "x",
        f"{ours:.2f} ms; {dbos:.1f} ms",
        must=0.25,
    )
    yield Row(
        f"{measure} a Huey pipeline", ours / huey, "x", f"{ours:.2f} ms; {huey:.2f} ms", aim=1
    )

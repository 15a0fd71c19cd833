"""`hold` and `release`."""


def test_nothing_starts_and_on_release_what_waited_runs_and_slots_follow_catch_up(backend):
    backend.apply(
        """
        hook: { trigger: { kind: webhook }, minDelay: 1m }
        latest: { schedule: '* * * * *' }
        every: { schedule: '* * * * *', catchUp: all }
        never: { schedule: '* * * * *', catchUp: none }
        nap: { steps: [{ kind: wait, for: 1m }, { kind: value, value: 1 }] }
        """
    )
    url = backend.client.hook("hook")["url"]
    backend.run("nap")
    assert backend.client.hold()["held"]
    assert [backend.post(url, {"n": n})[0] for n in range(3)] == [202] * 3
    assert backend.run("nap")["waitsFor"] == "hold"
    backend.outage("1m")
    backend.wait("5m30s")
    status = backend.client.status()
    assert status["hold"]["held"] and status["well"]
    assert len(backend.executed) == 1

    assert not backend.client.release()["held"]
    backend.wait("3m")
    assert [run["status"] for run in backend.runs("hook") + backend.runs("nap")] == [
        "succeeded"
    ] * 5
    after = [f"08:0{minute} succeeded" for minute in (7, 8, 9)]
    assert backend.slots("latest") == ["08:01 skipped missed", "08:06 succeeded", *after]
    assert backend.slots("never") == ["08:01 skipped missed", *after]
    assert backend.slots("every") == [f"08:0{minute} succeeded" for minute in range(1, 10)]
    assert backend.client.status()["well"]


def test_held_time_counts_toward_no_deadline(backend):
    backend.apply(
        """
        a: { expectSuccessEvery: 10m }
        b: {}
        both: { schedule: { kind: afterAll, parents: [a, b], match: day, within: 10m } }
        """
    )
    backend.run("a")
    backend.wait("4m")
    backend.client.hold()
    backend.wait("30m")
    backend.client.release()
    backend.wait("5m")
    assert backend.client.status()["troubledJobs"] == {}
    backend.run("b")
    assert backend.only_run("both")["status"] == "succeeded"
    backend.wait("2m")
    assert backend.client.status()["troubledJobs"] == {"a": ["overdue"]}

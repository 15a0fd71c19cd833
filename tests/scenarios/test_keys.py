"""`per`, `debounce` and `remember`."""

import pytest

from tockwork.errors import Conflict, InvalidJobs

PER_CUSTOMER = "sync: { per: $input.customer, concurrency: 1, action: *held }"


def start(backend, job, *inputs, **options):
    runs = [backend.client.run(job, given, **options) for given in inputs]
    backend.wait()
    return runs


def states(backend, job):
    return [(run["key"], run["status"]) for run in backend.runs(job)]


def test_each_key_has_its_own_place_and_keeps_its_order_through_a_pause(backend):
    backend.apply(PER_CUSTOMER)
    asked = [{"customer": name} for name in (17, "17", 17.0, "b")]
    runs = [backend.client.run("sync", given, at="2027-03-01T08:00Z") for given in asked]
    backend.wait()
    assert states(backend, "sync") == [
        ("17", "running"),
        ("17", "queued"),
        ("17", "queued"),
        ("b", "running"),
    ]
    assert len(backend.runs("sync", key="17")) == 3

    backend.client.pause("sync")
    backend.release()
    backend.release()
    backend.wait("2d")
    assert backend.client.get_run(runs[1]["id"])["waitsFor"] == "pause"
    backend.client.resume("sync")
    backend.wait()
    backend.release()
    backend.release()
    assert [run for run in backend.executed if run != runs[3]["id"]] == [r["id"] for r in runs[:3]]
    assert {status for _, status in states(backend, "sync")} == {"succeeded"}


@pytest.mark.parametrize("backend", ["local"], indirect=True)
def test_a_key_s_queue_is_let_go_when_the_limit_or_the_job_goes(backend):
    backend.apply(PER_CUSTOMER)
    start(backend, "sync", *[{"customer": "a"}] * 25)
    backend.apply("sync: { per: $input.customer }")
    backend.release()
    assert states(backend, "sync") == [("a", "succeeded")] * 25

    backend.apply(PER_CUSTOMER)
    runs = start(backend, "sync", *[{"customer": "a"}] * 25)
    backend.client.delete("sync")
    backend.release()
    assert {backend.client.get_run(run["id"])["reason"] for run in runs[1:]} == {"deleted"}


def test_a_cooldown_is_for_one_key_and_the_key_reaches_the_action(backend):
    backend.code("def key(ctx):\n    return ctx.key")
    backend.apply(
        """
        alert:
          per: $input.host
          minDelay: 10m
          steps:
            - { name: code, kind: python, call: 'tasks:key' }
            - { kind: value, value: '{{ $run.key }} {{ $steps.code }}' }
        """
    )
    for host in "aba":
        start(backend, "alert", {"host": host}, at="2027-03-01T08:00Z")
    assert backend.outputs("alert") == ["a a", "b b", None]
    assert backend.runs("alert")[2]["reason"] == "minDelay"


@pytest.mark.parametrize(
    ("given", "error"),
    [
        ({"client": 1}, "per: $input.customer is missing: $input has no customer"),
        ({"customer": None}, "per: $input.customer is null"),
        ({"customer": "x" * 1001}, "per: $input.customer is longer than 1,000 characters"),
    ],
    ids=["missing", "null", "long"],
)
def test_a_bad_key_fails_only_that_run(backend, given, error):
    backend.apply("sync: { per: $input.customer, concurrency: 1, retry: 2 }")
    start(backend, "sync", given, {"customer": "a"})
    bad, good = backend.runs("sync")
    assert (bad["status"], good["status"]) == ("failed", "succeeded")
    assert bad["error"].startswith(error)


def test_the_items_of_a_fan_out_get_their_keys(backend):
    backend.apply(
        """
        list: { action: { kind: value, value: [a, a, b] } }
        sync:
          schedule: { kind: afterParent, parent: list, forEach: $parent }
          per: $item
          concurrency: 1
          action: *held
        """
    )
    backend.run("list")
    assert states(backend, "sync") == [("a", "running"), ("a", "queued"), ("b", "running")]


def test_a_key_lists_its_reminders_and_retries(backend):
    backend.apply("remind: { retry: 1, action: *failing }")
    backend.client.run("remind", {}, at="2027-03-01T09:00Z", key="booking/17")
    backend.client.run("remind", {}, at="2027-03-01T09:00Z", key="other")
    assert [run["status"] for run in backend.runs("remind", key="booking/17")] == ["queued"]
    backend.wait("2h")
    assert [run["attempt"] for run in backend.runs("remind", key="booking/17")] == [1, 2]


def test_a_number_is_the_same_key_as_its_text(backend):
    backend.apply("remind: {}")
    for key in (42, "42", 0):
        backend.client.run("remind", at="2027-03-01T09:00Z", key=key)
    assert backend.client.cancel_reminder("remind", 42)["key"] == "42"
    assert [run["reason"] for run in backend.runs("remind", key=42)] == ["replaced", "requested"]
    assert [run["status"] for run in backend.runs("remind", key=0)] == ["queued"]


DEBOUNCED = """
    index:
      per: $input.doc
      debounce: { for: 30s, atMost: 1m }
      action: { kind: value, value: '{{ $input.n }}' }
    """


def test_a_debounce_runs_the_last_input_of_each_key_after_a_pause(backend):
    backend.apply(DEBOUNCED)
    start(backend, "index", *({"doc": "a", "n": n} for n in (1, 2, 3)), {"doc": "b", "n": 9})
    assert backend.runs("index")[2]["waitsFor"] == "debounce"
    backend.wait("20s")
    start(backend, "index", {"doc": "a", "n": 4})
    start(backend, "index", {"doc": "c", "n": 5}, now=True)
    backend.wait("5m")
    assert backend.history("index") == [
        *["08:00 skipped debounce"] * 3,
        "08:00:30 succeeded",
        "08:00:50 succeeded",
        "08:00:20 succeeded",
    ]
    assert backend.outputs("index")[3:] == [9, 4, 5]
    assert {one["status"] for one in backend.client.pipelines("index")} == {"succeeded"}


def test_triggers_that_never_pause_still_run_within_at_most(backend):
    backend.apply(DEBOUNCED)
    for n in range(6):
        start(backend, "index", {"doc": "a", "n": n})
        backend.wait("25s")
    backend.wait("5m")
    ran = [run for run in backend.runs("index") if run["status"] == "succeeded"]
    assert [(run["startedAt"][11:19], run["output"]) for run in ran] == [
        ("08:01:00", 2),
        ("08:02:15", 5),
    ]


COUNTER = """
    count:
      schedule: '0 * * * *'
      remember: true
      action: { kind: python, call: 'tasks:count' }
    """
COUNTING = """
    def count(ctx):
        assert ctx.input != "fail"
        seen = ctx.previous or {"n": 0}
        return {"n": seen["n"] + 1, "padding": "x" * 5000}
    """


def counts(backend):
    runs = (backend.client.get_run(run["id"]) for run in backend.runs("count"))
    return [run["output"] and run["output"]["n"] for run in runs]


def test_previous_is_the_last_success_and_older_work_does_not_move_it(backend):
    backend.code(COUNTING)
    backend.apply(COUNTER)
    first, *_ = start(backend, "count", None, "fail", None, None)
    assert counts(backend) == [1, None, 2, 3]

    backend.wait("1s")
    backend.client.rerun(first["id"])
    backend.wait("1s")
    backend.client.backfill("count", "2027-03-01T06:00Z", "2027-03-01T06:00Z")
    backend.wait("1s")
    newest = backend.run("count")
    assert counts(backend)[4:] == [1, 4, 4]

    backend.wait("1s")
    backend.client.rerun(newest["id"])
    backend.wait("1s")
    backend.run("count")
    assert counts(backend)[7:] == [4, 5]


LISTING = """
    list:
      per: $input.k
      remember: true
      %s
      action: { kind: value, value: '{{ ($previous or []) + [$input.%s] }}' }
    """


@pytest.mark.parametrize("success_between", [[], [0]])
def test_reruns_of_failures_go_on_from_the_last_success(backend, success_between):
    backend.apply(LISTING % ("", "m"))
    start(backend, "list", {"k": "a", "m": 1})
    failed = []
    for n in (2, 3):
        backend.wait("1s")
        failed += start(backend, "list", {"k": "a", "n": n})
    backend.wait("1s")
    start(backend, "list", *({"k": "a", "m": m} for m in success_between))
    backend.apply(LISTING % ("", "n"))
    for run in failed:
        backend.wait("1s")
        backend.client.rerun(run["id"])
    backend.wait("1s")
    expected = [1, *success_between, 2, 3]
    assert backend.outputs("list")[-1] == expected

    # Their work has now succeeded, so it is repeated, and not added again.
    for run, output in zip(failed, (expected[:-1], expected), strict=True):
        backend.client.rerun(run["id"])
        backend.wait("1s")
        assert backend.outputs("list")[-1] == output
    assert backend.run("list", {"k": "a", "n": 4})["output"] == [*expected, 4]


def test_the_rerun_of_a_request_that_never_started_moves_previous(backend):
    backend.apply(LISTING % ("", "m"))
    waiting = backend.client.run("list", {"k": "a", "m": 1})
    backend.client.cancel(waiting["id"])
    backend.wait("1s")
    start(backend, "list", {"k": "a", "m": 2})
    backend.client.rerun(waiting["id"])
    backend.wait("1s")
    assert backend.run("list", {"k": "a", "m": 3})["output"] == [2, 1, 3]


def test_schedules_that_share_a_key_each_move_previous_in_whatever_order_jitter_gives(backend):
    backend.apply(LISTING % ("jitter: 50s", "m"))
    for m in range(6):
        at = f"2027-03-01T08:01:0{m}Z"
        once = {"kind": "once", "at": at}
        backend.client.put_schedule("list", key=f"s{m}", schedule=once, input={"k": "a", "m": m})
    backend.wait("3m")
    order = backend.run("list", {"k": "a", "m": 6})["output"]
    assert order != sorted(order) == list(range(7))


def test_the_retry_of_a_failure_s_rerun_reads_the_last_success_again(backend):
    backend.apply(LISTING % ("", "m"))
    (failed,) = start(backend, "list", {"k": "a", "n": 2})
    backend.apply(LISTING % ("retry: 1", "m"))
    backend.client.rerun(failed["id"])
    backend.wait("1s")
    start(backend, "list", {"k": "a", "m": 1})
    backend.apply(LISTING % ("retry: 1", "n"))
    backend.wait("2m")
    assert backend.run("list", {"k": "a", "n": 3})["output"] == [1, 2, 3]


def test_the_rerun_of_a_deleted_jobs_success_does_not_move_the_new_jobs_previous(backend):
    backend.apply(LISTING % ("", "m"))
    cancelled = backend.client.cancel(backend.client.run("list", {"k": "a", "m": 0})["id"])
    backend.run("list", {"k": "a", "m": 1})
    succeeded = backend.run("list", {"k": "a", "m": 2})
    backend.client.delete("list")
    backend.wait("1s")
    backend.apply(LISTING % ("", "m"))
    for old in cancelled, succeeded:
        backend.client.rerun(old["id"])
        backend.wait("1s")
    assert backend.run("list", {"k": "a", "m": 3})["output"] == [0, 3]


def test_each_key_remembers_for_ever_and_a_new_job_of_that_name_does_not(backend):
    job = """
        sum:
          per: $input.k
          remember: true
          retention: 1d
          action: { kind: value, value: '{{ ($previous or 0) + $input.n }}' }
        """
    backend.apply(job)
    start(backend, "sum", {"k": "a", "n": 1}, {"k": "b", "n": 10})
    backend.outage("60d")
    backend.wait("5m")
    assert backend.run("sum", {"k": "a", "n": 2})["output"] == 3

    backend.client.delete("sum")
    backend.wait("1s")
    backend.apply(job)
    assert backend.run("sum", {"k": "b", "n": 2})["output"] == 2


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("per: customer", "per"),
        ("per: $steps.a", r"\$steps is not known before the run starts"),
        ("remember: true, concurrency: 2", "needs one run at a time"),
        ("debounce: { for: 1m, atMost: 30s }", "cannot be shorter"),
        ("debounce: 1s, schedule: { kind: afterParent, parent: a, forEach: $parent }", "forEach"),
        ("limits: [crn]", "settings.limits has no 'crn'.*crm"),
    ],
)
@pytest.mark.parametrize("backend", ["local"], indirect=True)
def test_what_cannot_work_is_refused(backend, keys, message):
    with pytest.raises(InvalidJobs, match=message):
        backend.apply(f"a: {{}}\nb: {{ {keys} }}", settings={"limits": {"crm": {"rate": "5/s"}}})


def test_a_repeated_request_starts_one_run(backend):
    backend.apply("charge: {}")
    first, again = start(backend, "charge", {"n": 1}, {"n": 1}, idempotency_key="order 17 é")
    assert first["id"] == again["id"] == backend.only_run("charge")["id"]
    assert backend.client.run("charge", {"n": 1}, idempotency_key="order 17 é")["output"] is None
    with pytest.raises(Conflict, match="with another request"):
        backend.client.run("charge", {"n": 2}, idempotency_key="order 17 é")

    later = {"at": "2027-03-02T08:00Z", "key": "k", "idempotency_key": "reminder"}
    start(backend, "charge", None, None, **later)
    assert [run["status"] for run in backend.runs("charge")] == ["succeeded", "queued"]

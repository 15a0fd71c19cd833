"""Retries, and the jobs that follow a failure."""


def test_a_number_of_retries_waits_one_five_and_then_fifteen_minutes(backend):
    backend.apply("flaky: {retry: 4, action: *failing}")
    backend.run("flaky")
    backend.wait("2h")
    starts = ["08:00", "08:01", "08:06", "08:21", "08:36"]
    assert backend.history("flaky") == [f"{start} failed" for start in starts]
    assert [run["attempt"] for run in backend.runs()] == [1, 2, 3, 4, 5]


def test_given_waits_count_from_the_finish_and_the_last_repeats(backend):
    backend.apply("flaky: {retry: {count: 9, delays: [10s, 2m]}, action: *held}")
    backend.run("flaky")
    for answer, then in [(500, "1m"), (500, "2m"), (500, "2m"), (200, "1h")]:
        backend.release(answer)
        backend.wait(then)
    assert backend.history("flaky") == [
        "08:00 failed",
        "08:00:10 failed",
        "08:03 failed",
        "08:05 succeeded",
    ]


def test_a_retry_starts_from_the_first_step_with_the_same_slot_and_idempotency_key(
    backend, service
):
    service.answer("/second", 500, 200)
    backend.apply(
        """
        sync:
          schedule: { kind: hourly, minute: 5 }
          retry: 1
          steps:
            - { kind: http, method: POST, url: '{{ $vars.api }}/first' }
            - { kind: http, method: POST, url: '{{ $vars.api }}/second' }
        """
    )
    backend.wait("70m")
    assert backend.slots("sync") == ["08:05 failed", "08:05 succeeded", "09:05 succeeded"]
    first, retried, next_slot = [one.headers["idempotency-key"] for one in service.calls("/first")]
    assert first == retried != next_slot
    assert service.calls("/second")[0].headers["idempotency-key"] != first


FOLLOWED = """
    flaky:
      retry: 1
      onFailure: handler
      notify: { to: '{{ $vars.api }}/notices', on: [failed, recovered] }
      steps:
        - { kind: value, value: 1 }
        - { name: upload, kind: http, url: '{{ $vars.api }}/upload' }
    handler: { action: { kind: value, value: '{{ $failure }}' } }
    child: { schedule: { kind: afterParent, parent: flaky, on: completed } }
    """


def test_children_the_handler_and_notices_follow_only_the_last_attempt(backend, service):
    service.answer("/upload", 503)
    backend.apply(FOLLOWED)
    backend.run("flaky")
    backend.wait("5m")
    last, handler = backend.runs("flaky")[1], backend.only_run("handler")
    assert "503" in last["error"]
    assert handler["trigger"] == "failure"
    assert handler["output"] == {
        "job": "flaky",
        "run": last["id"],
        "status": "failed",
        "step": "upload",
        "error": last["error"],
    }
    assert backend.only_run("child")["parentRun"] == last["id"]
    assert [notice["run"] for notice in service.posted("/notices")] == [last["id"]]


def test_a_retry_that_succeeds_is_no_failure(backend, service):
    service.answer("/upload", 503, 200)
    backend.apply(FOLLOWED)
    first = backend.run("flaky")
    backend.wait("5m")
    assert backend.client.wait(first["id"])["status"] == "succeeded"
    assert (backend.runs("handler"), service.posted("/notices")) == ([], [])
    assert backend.history("child") == ["08:01 succeeded"]


def test_a_retry_runs_the_fixed_definition(backend):
    backend.apply("flaky: {retry: 1, action: *failing}")
    backend.run("flaky")
    backend.apply("flaky: {retry: 1}")
    backend.wait("1m")
    assert backend.history("flaky") == ["08:00 failed", "08:01 succeeded"]


def test_a_handler_is_a_job_with_its_own_retries_handler_and_min_delay(backend):
    backend.apply(
        """
        broken: { onFailure: page, action: *failing }
        page: { retry: 1, minDelay: 10m, onFailure: last-resort, action: *failing }
        last-resort: { action: { kind: value, value: '{{ $failure.job }}' } }
        """
    )
    backend.run("broken")
    backend.wait("15m")
    backend.run("broken")
    assert backend.history("page") == ["08:00 failed", "08:10 failed", "08:15 skipped minDelay"]
    assert backend.client.data(backend.runs("page")[1]["id"], "failure")["job"] == "broken"
    assert backend.outputs("last-resort") == ["page"]

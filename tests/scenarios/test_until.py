"""Waiting for work that outlives a worker."""

import pytest

RUNNING, DONE, BROKEN = {"state": "running"}, {"state": "done", "rows": 5}, {"state": "broken"}

EXPORT = """
    export:
      steps:
        - name: export
          kind: http
          method: POST
          url: '{{ $vars.api }}/exports'
          until:
            action: { kind: http, url: '{{ $vars.api }}/exports/{{ $started.body.id }}' }
            when: $result.body.state == 'done'
            failWhen: $result.body.state == 'broken'
            every: 10m
            timeout: 1h
        - { kind: value, value: '{{ $steps.export.body.rows }}' }
      timeout: 1m
    """


@pytest.fixture
def export(backend, service):
    """Starts the export, with further job keys. Its polls get these answers."""

    def export(*answers, **keys):
        service.answer("/exports", {"id": "e1"})
        service.answer("/exports/e1", *answers)
        backend.apply(EXPORT.rstrip() + "".join(f"\n      {k}: {v}" for k, v in keys.items()))
        return backend.run("export")

    return export


def calls(service):
    return len(service.calls("/exports")), len(service.calls("/exports/e1"))


def test_the_run_stays_running_past_its_timeout_and_through_a_restart(backend, service, export):
    export(RUNNING, RUNNING, DONE)
    backend.wait("15m")
    backend.outage("1m")
    backend.wait("13m")
    assert (backend.history("export"), calls(service)) == (["08:00 running"], (1, 2))
    backend.wait("1m")
    run = backend.only_run("export")
    assert (run["status"], run["output"], run["finishedAt"][11:16]) == ("succeeded", 5, "08:30")


def test_fail_when_fails_the_run_and_a_retry_starts_the_work_again(backend, service, export):
    export(BROKEN, DONE, retry=1)
    backend.wait("30m")
    assert (backend.history("export"), calls(service)) == (
        ["08:00 failed", "08:11 succeeded"],
        (2, 2),
    )
    assert backend.runs()[0]["step"] == "export"


def test_the_wait_has_its_own_timeout(backend, export):
    export(RUNNING)
    backend.wait("2h")
    run = backend.only_run("export")
    assert (run["status"], run["finishedAt"][11:16]) == ("timedOut", "09:00")


def test_a_poll_that_fails_is_tried_again(backend, service, export):
    export(503, DONE)
    backend.wait("1h")
    assert (backend.outputs("export"), calls(service)) == ([5], (1, 2))


def test_cancel_ends_the_polling(backend, service, export):
    run = export(RUNNING, retry=1)
    backend.wait("19m")
    backend.client.cancel(run["id"])
    backend.wait("1h")
    assert (backend.history("export"), calls(service)) == (["08:00 cancelled requested"], (1, 1))


def test_replace_ends_a_run_that_waits(backend, service, export):
    export(RUNNING, DONE, overlap="replace")
    backend.wait("15m")
    backend.run("export")
    backend.wait("1h")
    assert backend.history("export") == ["08:00 cancelled replaced", "08:15 succeeded"]
    assert calls(service) == (2, 2)


@pytest.mark.parametrize(
    ("overlap", "second"), [("skip", "08:05 skipped overlap"), ("queue", "08:10 succeeded")]
)
def test_a_run_that_waits_is_in_flight(backend, export, overlap, second):
    export(DONE, overlap=overlap)
    backend.wait("5m")
    backend.run("export")
    backend.wait("20m")
    assert backend.history("export") == ["08:00 succeeded", second]


def test_neither_a_pause_nor_an_edit_disturbs_a_run_that_waits(backend, export):
    export(RUNNING, DONE)
    backend.client.pause("export")
    backend.apply("export: {action: {kind: value, value: edited}}")
    backend.wait("20m")
    assert backend.outputs("export") == [5]


def test_deleting_the_job_ends_the_polling(backend, service, export):
    run = export(RUNNING)
    backend.client.delete("export")
    backend.wait("1h")
    assert (backend.client.get_run(run["id"])["status"], calls(service)) == ("cancelled", (1, 0))


def test_a_worker_that_dies_in_a_poll_costs_only_that_poll(backend, service):
    backend.apply(
        """
        export:
          action:
            kind: http
            url: '{{ $vars.api }}/exports'
            until: { action: *held, when: $result.body.ok, every: 1m }
        """
    )
    backend.run("export")
    backend.wait("1m")
    backend.outage("1h")
    backend.wait("1m")
    backend.release()
    assert (backend.history("export"), len(service.calls("/exports"))) == (["08:00 succeeded"], 1)

"""The `wait` and `callback` actions."""

import json
from urllib.parse import urlsplit

import pytest

from tockwork.errors import Conflict

APPROVAL = """
    refund:
      retry: 2
      timeout: 1m
      steps:
        - { kind: http, method: POST, url: '{{ $vars.api }}/ask', json: '{{ $run.callbackUrl }}' }
        - { kind: wait, for: 10m }
        - { kind: callback, timeout: 3d }
    """


def url_of(service):
    return service.posted("/ask")[-1]


def test_a_wait_outlives_a_restart_and_the_timeout_and_passes_its_data_on(backend):
    backend.apply(
        """
        remind:
          timeout: 1m
          timezone: Europe/Oslo
          steps:
            - { kind: wait, for: 2h }
            - { kind: wait, at: '{{ $input }}' }
            - { kind: wait, at: '2020-01-01 00:00' }
        """
    )
    backend.run("remind", "2027-03-04 12:00")
    backend.outage("1h")
    backend.wait("4d")
    run = backend.only_run("remind")
    assert (run["status"], run["output"]) == ("succeeded", "2027-03-04 12:00")
    assert run["finishedAt"] == "2027-03-04T11:00:00.000Z"


def test_the_first_answer_is_the_output_and_a_get_does_not_answer(backend, service):
    backend.apply(APPROVAL)
    run = backend.run("refund")
    backend.wait("2d")
    url = urlsplit(url_of(service))
    status, _, page = backend.send("GET", f"{url.path}?{url.query}", {}, b"")
    assert status == 200 and b"Approve" in page
    assert backend.post(url_of(service)[:-1], {})[0] == 404
    assert backend.only_run("refund")["answerBy"] == "2027-03-04T08:10:00.000Z"

    assert backend.post(url_of(service), {"amount": 5}) == (200, {"run": run["id"]})
    assert backend.post(url_of(service), {"amount": 6})[0] == 409
    run = backend.only_run("refund")
    assert (run["status"], run["output"]) == ("succeeded", {"amount": 5})
    assert run["answeredBy"] == "the callback URL"


def test_an_answer_before_the_step_is_kept(backend, service):
    backend.apply(APPROVAL)
    backend.client.answer(backend.run("refund")["id"], "early")
    backend.wait("10m")
    assert (backend.outputs("refund"), len(service.calls("/ask"))) == (["early"], 1)


def test_a_rejection_fails_the_run_without_a_retry(backend, service):
    backend.apply(APPROVAL)
    backend.run("refund")
    backend.wait("1h")
    assert backend.post(url_of(service) + "&rejected=true", {})[0] == 400
    assert backend.post(url_of(service) + "&reject=true", {"why": "no receipt"})[0] == 200
    backend.wait("1h")
    run = backend.only_run("refund")
    assert (run["status"], run["output"]) == ("failed", {"why": "no receipt"})
    assert "rejected by the callback URL" in run["error"]


def test_without_an_answer_it_times_out_and_its_url_does_not_answer_the_retry(backend, service):
    backend.apply(APPROVAL)
    first = backend.run("refund")
    stale = url_of(service)
    backend.wait("73h")
    assert [run["status"] for run in backend.runs("refund")] == ["timedOut", "running"]
    assert backend.post(stale, {})[0] == 409
    with pytest.raises(Conflict, match="no longer waiting"):
        backend.client.answer(first["id"])
    assert backend.post(url_of(service), "yes")[0] == 200
    assert backend.outputs("refund")[-1] == "yes"


def test_the_notice_has_the_url_and_nothing_that_a_reader_sees_does(backend, service):
    backend.code(
        """
        def ask(ctx, url):
            print("answer at", url)
            return {"url": url}
        """
    )
    ask = {"kind": "python", "call": "tasks:ask", "with": {"url": "{{ $run.callbackUrl }}"}}
    notify = {"to": f"{service.url}/notices", "on": ["waiting"]}
    backend.apply({"refund": {"notify": notify, "steps": [ask, {"kind": "callback"}]}})
    run = backend.run("refund")
    assert run["error"] is None
    (notice,) = service.posted("/notices")
    assert notice["occasion"] == "waiting"
    assert backend.post(notice["callbackUrl"], "yes")[0] == 200

    token = notice["callbackUrl"].partition("token=")[2]
    shown = json.dumps([run, backend.only_run("refund"), backend.client.log(run["id"])])
    assert "answer at" in shown and token not in shown


def test_a_waiting_run_can_be_cancelled_and_other_runs_take_no_answer(backend):
    backend.apply(APPROVAL + "other: {}")
    run = backend.run("refund")
    backend.wait("1h")
    backend.client.cancel(run["id"])
    backend.wait()
    assert backend.history("refund") == ["08:00 cancelled requested"]
    with pytest.raises(Conflict, match="has no callback"):
        backend.client.answer(backend.run("other")["id"])


@pytest.mark.parametrize("page", [1, 500])
def test_deleting_a_job_cancels_its_waiting_runs_of_any_age(backend, service, monkeypatch, page):
    monkeypatch.setattr("tockwork.engine.commands.deleted_jobs._PAGE", page)
    backend.apply(APPROVAL + "other: { action: { kind: wait, for: 1d } }")
    asking = backend.run("refund")
    url = url_of(service)
    backend.wait("2d")
    waiting, other = backend.run("refund"), backend.run("other")
    backend.client.delete("refund")
    with pytest.raises(Conflict, match="has been deleted"):
        backend.client.answer(asking["id"])
    assert backend.post(url, "yes")[0] == 409
    backend.wait("1m")
    runs = [backend.client.get_run(run["id"]) for run in (asking, waiting, other)]
    assert [(run["status"], run["reason"]) for run in runs] == [
        ("cancelled", "deleted"),
        ("cancelled", "deleted"),
        ("running", None),
    ]
